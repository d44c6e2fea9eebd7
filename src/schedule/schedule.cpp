#include "datastage/schedule/schedule.hpp"

#include <array>

namespace datastage {
namespace {

/// A round is at most this fraction of the way to the nearer end of the plan.
constexpr std::uint64_t taper = 6;
/// The kernel must clear the pages of several rounds, which should cost little beside moving the share.
constexpr std::uint64_t fewest_rounds = 32;

}  // namespace

std::uint64_t largest_useful_chunk(const Share& share, const Grid& grid) {
  if (grid.teams() > 1) return most_read_bytes;
  return std::max(small_file_bytes, share.blocks / (fewest_rounds * grid.width()) * block_bytes);
}

Schedule::Schedule(const Share& share, std::span<const Supplier> suppliers, const Sizing& sizing)
    : share_{&share}, sizing_{sizing}, cursors_(sizing.grid.nodes() + 1), turns_(sizing.grid.width()) {
  digest_ =
      digest_of(packed(sizing.grid.nodes(), sizing.grid.width(), sizing.chunk_bytes, sizing.slot_bytes));
  Queues queues;
  queues.runs.resize(cursors_.size());
  for (int column = 0; column < sizing.grid.width(); ++column) {
    queues.columns.push_back(sizing.grid.nodes_of_column(column));
  }
  for (std::uint32_t at = 0; at < share.extents.size(); ++at) {
    const Extent& extent = share.extents[at];
    const Entry& entry = share.entries[extent.entry];
    const auto supplier_of = [&](std::uint32_t block) {
      return suppliers.empty() ? from_source : suppliers[extent.index + block];
    };
    for (std::uint32_t begin = 0, end = 0; begin < extent.blocks; begin = end) {
      const Supplier supplier = supplier_of(begin);
      while (end < extent.blocks && supplier_of(end) == supplier) ++end;
      if (supplier == not_needed) continue;
      const bool forwarded = supplier != from_source;
      const int reader = forwarded ? supplier : entry.is_small() ? entry.finder : Entry::no_node;
      auto& runs = reader == Entry::no_node ? queues.runs.back() : queues.runs[reader];
      runs.push_back(
          {at, static_cast<std::uint16_t>(begin), static_cast<std::uint16_t>(end - begin), forwarded});
      const Range bytes = share.bytes_of(extent.slice(begin, end - begin));
      total_bytes_ += bytes.size();
      const std::array facts{entry.version.state, entry.size, bytes.begin, bytes.end,
                             static_cast<std::uint64_t>(reader)};
      digest_ = digest_of(std::as_bytes(std::span{facts}), digest_);
    }
  }
  queues_ = std::make_shared<const Queues>(std::move(queues));
}

Round Schedule::next() {
  const std::uint64_t target = target_bytes();
  Round round;
  for (std::size_t column = 0; column < turns_.size(); ++column) {
    const auto reader = next_reader(column);
    if (!reader) continue;
    Chunk& chunk = round.emplace_back(Chunk{*reader});
    while (take_piece(exhausted(*reader) ? cursors_.size() - 1 : *reader, target, chunk)) {
    }
    planned_bytes_ += chunk.payload_bytes;
  }
  return round;
}

bool Schedule::exhausted(std::size_t queue) const {
  return cursors_[queue].run == queues_->runs[queue].size();
}

std::optional<int> Schedule::next_reader(std::size_t column) {
  const std::vector<int>& members = queues_->columns[column];
  for (std::size_t tried = 0; tried < members.size(); ++tried) {
    const int node = members[turns_[column]++ % members.size()];
    if (!exhausted(node) || !exhausted(cursors_.size() - 1)) return node;
  }
  return std::nullopt;
}

// Nothing overlaps the first read or the last transfer, so rounds start small and end small. With many teams
// a round is a tiny part of what the nodes read at once, and storage is better served by full-size reads.
std::uint64_t Schedule::target_bytes() const {
  if (sizing_.grid.teams() > 1) return sizing_.chunk_bytes;
  const std::uint64_t blocks = bytes_from_edge() / (taper * turns_.size() * block_bytes);
  return std::clamp(blocks * block_bytes, block_bytes, sizing_.chunk_bytes);
}

bool Schedule::take_piece(std::size_t queue, std::uint64_t target, Chunk& chunk) {
  if (exhausted(queue) || chunk.pieces.size() == most_pieces_per_chunk) return false;
  Cursor& cursor = cursors_[queue];
  const Run& run = queues_->runs[queue][cursor.run];
  Extent extent =
      share_->extents[run.extent].slice(run.skip + cursor.blocks_taken, run.blocks - cursor.blocks_taken);

  const bool small = share_->entries[extent.entry].is_small();
  const std::uint64_t alignment = small ? sizeof(Digest) : page_bytes;
  const std::uint64_t offset = round_up(chunk.digests_offset, alignment);
  const std::uint64_t limit = small && offset == 0 ? sizing_.chunk_bytes : target;
  if (offset + share_->bytes_of(extent).size() > limit) {
    const bool may_split = offset == 0 || (!small && sizing_.grid.teams() == 1);
    if (!may_split || offset + block_bytes > limit) return false;
    extent.blocks = static_cast<std::uint32_t>((limit - offset) / block_bytes);
  }

  const std::uint64_t bytes = share_->bytes_of(extent).size();
  chunk.pieces.push_back({extent, static_cast<std::uint32_t>(offset), static_cast<std::uint32_t>(bytes),
                          chunk.digest_count, run.forwarded});
  chunk.payload_bytes += bytes;
  chunk.digests_offset = static_cast<std::uint32_t>(round_up(offset + bytes, alignment));
  chunk.digest_count += extent.blocks;
  cursor.blocks_taken += extent.blocks;
  if (cursor.blocks_taken == run.blocks) cursor = {cursor.run + 1, 0};
  return true;
}

}  // namespace datastage
