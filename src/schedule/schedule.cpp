#include "datastage/schedule/schedule.hpp"

#include <array>

namespace datastage {
namespace {

/// A round is at most this fraction of the way to the nearer end of the schedule.
constexpr std::uint64_t taper = 6;
/// The kernel must clear the pages of several rounds, which should cost little beside moving the share.
constexpr std::uint64_t fewest_rounds = 32;

}  // namespace

std::uint64_t largest_useful_chunk(const Share& share, const Grid& grid) {
  if (grid.teams() > 1) return most_read_bytes;
  return std::max(small_file_bytes, share.blocks / (fewest_rounds * grid.width()) * block_bytes);
}

Schedule::Schedule(const Share& share, std::span<const Supplier> suppliers, const Sizing& sizing)
    : share_{&share}, sizing_{sizing}, cursors_(sizing.grid.nodes() + 1), next_reader_(sizing.grid.width()) {
  ensure(suppliers.empty() || suppliers.size() == share.blocks, "each block has a supplier");
  digest_ =
      digest_of(packed(sizing.grid.nodes(), sizing.grid.width(), sizing.chunk_bytes, sizing.slot_bytes));
  Queues queues;
  queues.extents.resize(cursors_.size());
  for (ColumnId column; column.value() < sizing.grid.width(); ++column)
    queues.columns.push_back(sizing.grid.column(column));

  for (std::uint32_t position = 0; position < share.extents.size(); ++position) {
    const Extent& extent = share.extents[position];
    ensure(extent.blocks <= UINT16_MAX, "the length of an extent fits a queue");
    const auto supplier_of = [&](std::uint32_t block) {
      return suppliers.empty() ? from_source : suppliers[extent.index + block];
    };
    for (std::uint16_t begin = 0, end = 0; begin < extent.blocks; begin = end) {
      const Supplier supplier = supplier_of(begin);
      while (end < extent.blocks && supplier_of(end) == supplier) ++end;
      const auto blocks = static_cast<std::uint16_t>(end - begin);
      if (supplier != not_needed)
        enqueue(queues, {position, begin, blocks, supplier != from_source}, supplier);
    }
  }
  queues_ = std::make_shared<const Queues>(std::move(queues));
}

void Schedule::enqueue(Queues& queues, const QueuedExtent& queued, Supplier supplier) {
  const Extent extent = share_->extents[queued.position].part(queued.skip, queued.blocks);
  const Entry& entry = share_->entries[extent.entry];
  std::size_t queue = common_queue();
  if (queued.is_forwarded) {
    queue = supplier.index();
  } else if (entry.is_small() && entry.finder != Entry::no_node) {
    queue = entry.finder;
  }
  queues.extents.at(queue).push_back(queued);

  const Range bytes = share_->bytes_of(extent);
  total_bytes_ += bytes.size();
  const std::array<std::uint64_t, 5> facts{entry.version.state, entry.size, bytes.begin, bytes.end, queue};
  digest_ = digest_of(std::as_bytes(std::span{facts}), digest_);
}

Round Schedule::next() {
  const std::uint64_t target = target_bytes();
  Round round;
  for (ColumnId column; column.value() < sizing_.grid.width(); ++column) {
    const std::optional<NodeId> reader = next_reader(column);
    if (!reader) continue;
    Chunk& chunk = round.emplace_back(Chunk{*reader});
    while (add_extent(chunk, target)) {
    }
    scheduled_bytes_ += chunk.payload_bytes;
  }
  return round;
}

bool Schedule::is_exhausted(std::size_t queue) const {
  return cursors_[queue].position == queues_->extents[queue].size();
}

std::optional<NodeId> Schedule::next_reader(ColumnId column) {
  const std::vector<NodeId>& members = queues_->columns[column.index()].nodes;
  std::size_t& next = next_reader_[column.index()];
  for (std::size_t tried = 0; tried < members.size(); ++tried) {
    const NodeId node = members[next];
    next = (next + 1) % members.size();
    if (!is_exhausted(node.index()) || !is_exhausted(common_queue())) return node;
  }
  return std::nullopt;
}

// Nothing overlaps the first read or the last transfer, so rounds start small and end small. With many teams
// a round is a tiny part of what the nodes read at once, and storage is better served by full-size reads.
std::uint64_t Schedule::target_bytes() const {
  if (sizing_.grid.teams() > 1) return sizing_.chunk_bytes;
  const std::uint64_t blocks = bytes_from_edge() / (taper * sizing_.grid.width() * block_bytes);
  return std::clamp(blocks * block_bytes, block_bytes, sizing_.chunk_bytes);
}

bool Schedule::add_extent(Chunk& chunk, std::uint64_t target) {
  const std::size_t queue = is_exhausted(chunk.reader.index()) ? common_queue() : chunk.reader.index();
  if (is_exhausted(queue) || chunk.extents.size() == most_extents_per_chunk) return false;
  Cursor& cursor = cursors_[queue];
  const QueuedExtent& queued = queues_->extents[queue][cursor.position];
  Extent extent = share_->extents[queued.position].part(queued.skip + cursor.blocks_taken,
                                                        queued.blocks - cursor.blocks_taken);

  const bool is_small = share_->entries[extent.entry].is_small();
  const std::uint64_t alignment = is_small ? sizeof(Digest) : page_bytes;
  const std::uint64_t offset = round_up(chunk.digests_offset, alignment);
  const std::uint64_t limit = is_small && offset == 0 ? sizing_.chunk_bytes : target;
  if (offset + share_->bytes_of(extent).size() > limit) {
    const bool may_split = offset == 0 || (!is_small && sizing_.grid.teams() == 1);
    if (!may_split || offset + block_bytes > limit) return false;
    extent.blocks = static_cast<std::uint32_t>((limit - offset) / block_bytes);
  }

  const std::uint64_t bytes = share_->bytes_of(extent).size();
  chunk.extents.push_back({extent, static_cast<std::uint32_t>(offset), static_cast<std::uint32_t>(bytes),
                           chunk.digest_count, queued.is_forwarded});
  chunk.payload_bytes += bytes;
  chunk.digests_offset = static_cast<std::uint32_t>(round_up(offset + bytes, alignment));
  chunk.digest_count += extent.blocks;
  cursor.blocks_taken += extent.blocks;
  if (cursor.blocks_taken == queued.blocks) cursor = {.position = cursor.position + 1};
  return true;
}

}  // namespace datastage
