#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <span>

#include "datastage/schedule/chunk.hpp"
#include "datastage/schedule/sizing.hpp"

namespace datastage {

/// Where a block comes from: the node that forwards its own copy, or one of these two.
using Supplier = NodeId;
constexpr Supplier from_source{-1};
constexpr Supplier not_needed{-2};

/// The largest chunk that is worth having for `share`, however much room there is.
[[nodiscard]] std::uint64_t largest_useful_chunk(const Share& share, const Grid& grid);

/// Cuts a lane's share into rounds. It is pure, so every node arrives at the same rounds unaided, and lazy,
/// so they take no memory. A copy is a second cursor over the same rounds.
class Schedule {
 public:
  /// `share` must outlive the schedule. `suppliers` has an element for each of its blocks, or none at all if
  /// every block is to come from the source.
  Schedule(const Share& share, std::span<const Supplier> suppliers, const Sizing& sizing);

  /// Empty at the end.
  [[nodiscard]] Round next();

  [[nodiscard]] std::uint64_t total_bytes() const { return total_bytes_; }
  /// Equal for schedules that will yield the same rounds.
  [[nodiscard]] Digest digest() const { return digest_; }
  /// How far the cursor is from the nearer end of the schedule.
  [[nodiscard]] std::uint64_t bytes_from_edge() const {
    return std::min(scheduled_bytes_, total_bytes_ - scheduled_bytes_);
  }

 private:
  /// Blocks of one of the share's extents that have the same supplier.
  struct QueuedExtent {
    std::uint32_t position;  ///< In Share::extents.
    std::uint16_t skip;
    std::uint16_t blocks;
    bool is_forwarded;
  };
  struct Cursor {
    std::size_t position = 0;
    std::uint32_t blocks_taken = 0;
  };
  /// What all copies of a schedule have in common.
  struct Queues {
    std::vector<std::deque<QueuedExtent>> extents;  ///< For each node, and last those that any node may read.
    std::vector<NodeGroup> columns;
  };

  void enqueue(Queues& queues, const QueuedExtent& queued, Supplier supplier);
  [[nodiscard]] std::size_t common_queue() const { return cursors_.size() - 1; }
  [[nodiscard]] bool is_exhausted(std::size_t queue) const;
  [[nodiscard]] std::optional<NodeId> next_reader(ColumnId column);
  [[nodiscard]] std::uint64_t target_bytes() const;
  /// Returns false if the chunk is full, or its reader has nothing left to read.
  bool add_extent(Chunk& chunk, std::uint64_t target);

  const Share* share_;
  Sizing sizing_;
  std::shared_ptr<const Queues> queues_;
  std::vector<Cursor> cursors_;           ///< By queue.
  std::vector<std::size_t> next_reader_;  ///< By column.
  std::uint64_t total_bytes_ = 0;
  std::uint64_t scheduled_bytes_ = 0;
  Digest digest_ = 0;
};

}  // namespace datastage
