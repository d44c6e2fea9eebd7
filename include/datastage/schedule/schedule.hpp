#pragma once

#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "datastage/model/share.hpp"
#include "datastage/schedule/sizing.hpp"

namespace datastage {

/// Where a block comes from: the node that forwards its own copy, or one of these two.
using Supplier = std::int32_t;
constexpr Supplier from_source = -1;
constexpr Supplier not_needed = -2;

/// An extent at its place in a chunk. Pieces of large files start on a page and are padded to whole pages.
struct PlacedExtent {
  Extent extent;
  std::uint32_t offset = 0;
  std::uint32_t bytes = 0;
  std::uint32_t first_digest = 0;  ///< Among the chunk's digests.
  bool forwarded = false;          ///< From the reader's own copy, not from the source.
};

/// What one node reads for one round: pieces, then a digest for each of their blocks.
struct Chunk {
  int reader = 0;
  std::vector<PlacedExtent> pieces;
  std::uint64_t payload_bytes = 0;  ///< Of the files, without padding.
  std::uint32_t digests_offset = 0;
  std::uint32_t digest_count = 0;

  [[nodiscard]] std::size_t bytes() const { return digests_offset + digest_count * sizeof(Digest); }
};

/// At most one chunk for each column of the Grid.
using Round = std::vector<Chunk>;

/// The largest chunk that is worth having for `share`, however much room there is.
[[nodiscard]] std::uint64_t largest_useful_chunk(const Share& share, const Grid& grid);

/// Cuts a lane's share into rounds. It is pure, so every node arrives at the same rounds unaided, and lazy,
/// so they take no memory. A copy is a second cursor over the same plan.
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
  /// How far the cursor is from the nearer end of the plan.
  [[nodiscard]] std::uint64_t bytes_from_edge() const {
    return std::min(planned_bytes_, total_bytes_ - planned_bytes_);
  }

 private:
  struct Run {
    std::uint32_t extent;
    std::uint16_t skip, blocks;  ///< An extent is at most a stripe.
    bool forwarded;
  };
  struct Cursor {
    std::size_t run = 0;
    std::uint32_t blocks_taken = 0;
  };
  struct Queues {
    std::vector<std::deque<Run>> runs;  ///< For each node, and last those that any node may read.
    std::vector<std::vector<int>> columns;
  };

  [[nodiscard]] bool exhausted(std::size_t queue) const;
  [[nodiscard]] std::optional<int> next_reader(std::size_t column);
  [[nodiscard]] std::uint64_t target_bytes() const;
  bool take_piece(std::size_t queue, std::uint64_t target, Chunk& chunk);

  const Share* share_;
  Sizing sizing_;
  std::shared_ptr<const Queues> queues_;
  std::vector<Cursor> cursors_;
  std::vector<std::size_t> turns_;
  std::uint64_t total_bytes_ = 0;
  std::uint64_t planned_bytes_ = 0;
  Digest digest_ = 0;
};

}  // namespace datastage
