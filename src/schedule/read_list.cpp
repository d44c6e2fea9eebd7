#include "datastage/schedule/read_list.hpp"

#include <array>
#include <map>

#include "datastage/sys/pack.hpp"

namespace datastage {

Demand relayed_to_all(int nodes) {
  Demand demand{.of_every_block = {.receivers = 1}};
  NodeGroup& all = demand.groups.emplace_back();
  for (NodeId node; node.value() < nodes; ++node) all.nodes.push_back(node);
  return demand;
}

ReadList::ReadList(const Share& share, Demand demand, const Sizing& sizing, bool is_optional,
                   std::optional<Range> positions)
    : share_{share}, sizing_{sizing}, is_optional_{is_optional}, groups_{std::move(demand.groups)} {
  ensure(demand.blocks.empty() || demand.blocks.size() == share.blocks, "there is a demand for each block");
  digest_ =
      digest_of(packed(sizing.grid.nodes(), sizing.grid.width(), sizing.chunk_bytes, sizing.slot_bytes));
  for (const NodeGroup& group : groups_) digest_ = digest_of(as_text(std::span{group.nodes}), digest_);

  std::map<std::tuple<std::optional<NodeId>, bool, std::uint32_t>, std::size_t> queue_of_kind;
  const auto enqueue = [&](const QueuedExtent& queued, const Demand::OfBlock& wanted) {
    const Extent extent = share.extents[queued.position].part(queued.skip, queued.blocks);
    const Entry& entry = share.entries[extent.entry];
    std::optional<NodeId> reader = wanted.forwarder;
    const bool is_read_by_receivers =
        demand.is_read_by_receivers && !reader && wanted.receivers != Demand::everyone;
    if (!reader && !is_read_by_receivers && entry.is_small() && entry.finder != Entry::no_node)
      reader = NodeId{entry.finder % sizing.grid.nodes()};
    const bool is_forwarded = wanted.forwarder.has_value();
    const auto [known, is_new] =
        queue_of_kind.try_emplace({reader, is_forwarded, wanted.receivers}, queues_.size());
    if (is_new) queues_.push_back({reader, is_forwarded, wanted.receivers, is_read_by_receivers});
    queues_[known->second].extents.push_back(queued);

    const Range bytes = share.bytes_of(extent);
    total_bytes_ += bytes.size();
    const std::array<std::uint64_t, 5> facts{entry.version.state, entry.size, bytes.begin, bytes.end,
                                             known->second};
    digest_ = digest_of(std::as_bytes(std::span{facts}), digest_);
  };

  const Range listed = positions.value_or(Range{0, share.extents.size()});
  for (auto position = static_cast<std::uint32_t>(listed.begin); position < listed.end; ++position) {
    const Extent& extent = share.extents[position];
    ensure(extent.blocks <= UINT16_MAX, "the length of an extent fits a queue");
    const auto demand_for = [&](std::uint32_t nth) { return demand.of(extent.index + nth); };
    for (std::uint16_t begin = 0, end = 0; begin < extent.blocks; begin = end) {
      const Demand::OfBlock wanted = demand_for(begin);
      while (end < extent.blocks && demand_for(end) == wanted) ++end;
      if (wanted.receivers != Demand::nobody)
        enqueue({position, begin, static_cast<std::uint16_t>(end - begin)}, wanted);
    }
  }
}

const NodeGroup* ReadList::receivers_of(const ChunkPlace& place) const {
  const std::uint32_t receivers = queues_.at(place.queue).receivers;
  return receivers == Demand::everyone ? nullptr : &groups_.at(receivers);
}

Chunk ReadList::cut(ChunkPlace& place) const {
  ensure(place.target_bytes >= block_bytes && place.target_bytes <= sizing_.chunk_bytes,
         "a chunk's size is in range");
  Chunk chunk;
  while (!is_at_end(place) && add_extent(chunk, place)) {
  }
  ensure(chunk.payload_bytes > 0, "no chunk is empty");
  return chunk;
}

bool ReadList::add_extent(Chunk& chunk, ChunkPlace& place) const {
  if (chunk.extents.size() == most_extents_per_chunk) return false;
  const QueuedExtent& queued = queues_[place.queue].extents[place.position];
  Extent extent = share_.extents[queued.position].part(queued.skip + place.blocks_taken,
                                                       queued.blocks - place.blocks_taken);

  const bool is_small = share_.entries[extent.entry].is_small();
  const std::uint64_t alignment = is_small ? sizeof(Digest) : page_bytes;
  const std::uint64_t offset = round_up(chunk.digests_offset, alignment);
  const std::uint64_t limit = is_small && offset == 0 ? sizing_.chunk_bytes : place.target_bytes;
  if (offset + share_.bytes_of(extent).size() > limit) {
    // With many teams, storage is better served by full-size reads than a round is by equal chunks.
    const bool may_split = offset == 0 || (!is_small && sizing_.grid.teams() == 1);
    if (!may_split || offset + block_bytes > limit) return false;
    extent.blocks = static_cast<std::uint32_t>((limit - offset) / block_bytes);
  }

  const std::uint64_t bytes = share_.bytes_of(extent).size();
  chunk.extents.push_back(
      {extent, static_cast<std::uint32_t>(offset), static_cast<std::uint32_t>(bytes), chunk.digest_count});
  chunk.payload_bytes += bytes;
  chunk.digests_offset = static_cast<std::uint32_t>(round_up(offset + bytes, alignment));
  chunk.digest_count += extent.blocks;
  place.blocks_taken += extent.blocks;
  if (place.blocks_taken == queued.blocks) {
    ++place.position;
    place.blocks_taken = 0;
  }
  return true;
}

}  // namespace datastage
