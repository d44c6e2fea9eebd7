#pragma once

#include <deque>
#include <optional>
#include <span>

#include "datastage/schedule/chunk.hpp"
#include "datastage/schedule/sizing.hpp"

namespace datastage {

/// Who lacks each block of a share, and who can forward it.
struct Demand {
  /// Stands for all nodes.
  static constexpr std::uint32_t everyone = 0;
  static constexpr std::uint32_t nobody = UINT32_MAX;

  struct OfBlock {
    std::optional<NodeId> forwarder;     ///< Without one, the block comes from the source.
    std::uint32_t receivers = everyone;  ///< One of those two, or an index into `groups`.
    bool operator==(const OfBlock&) const = default;
  };

  [[nodiscard]] OfBlock of(std::uint64_t block) const {
    return blocks.empty() ? of_every_block : blocks[block];
  }

  std::vector<OfBlock> blocks;        ///< Empty if all are alike.
  OfBlock of_every_block;             ///< If they are.
  std::vector<NodeGroup> groups{1};   ///< The first is not used.
  bool is_read_by_receivers = false;  ///< What only some nodes need from the source, one of them reads.
};

/// All `nodes` need every block from the source, and pass it on to each other.
[[nodiscard]] Demand relayed_to_all(int nodes);

/// The extents that a lane has to move, sorted into queues by who can read them and who needs them. It is the
/// same on every node.
class ReadList {
 public:
  /// Blocks of one of the share's extents.
  struct QueuedExtent {
    std::uint32_t position;  ///< In Share::extents.
    std::uint16_t skip;
    std::uint16_t blocks;
  };

  struct Queue {
    /// The node that reads these best, having looked them up, or the one that is to forward them.
    std::optional<NodeId> reader;
    bool is_forwarded = false;
    std::uint32_t receivers = Demand::everyone;
    bool is_read_by_receivers = false;
    std::vector<QueuedExtent> extents;
  };

  /// `share` must outlive the list. If `is_optional`, what cannot be read is left out without complaint.
  /// `positions` confines it to some of the share's extents.
  ReadList(const Share& share, Demand demand, const Sizing& sizing, bool is_optional = false,
           std::optional<Range> positions = std::nullopt);

  /// Cuts the chunk at `place`, and moves that on to where the next one starts.
  [[nodiscard]] Chunk cut(ChunkPlace& place) const;
  [[nodiscard]] bool is_at_end(const ChunkPlace& place) const {
    return place.position == queues_[place.queue].extents.size();
  }
  /// Null if the chunk goes to all nodes.
  [[nodiscard]] const NodeGroup* receivers_of(const ChunkPlace& place) const;

  [[nodiscard]] const Share& share() const { return share_; }
  [[nodiscard]] const std::vector<Queue>& queues() const { return queues_; }
  [[nodiscard]] bool is_optional() const { return is_optional_; }
  [[nodiscard]] std::uint64_t total_bytes() const { return total_bytes_; }
  /// Equal for lists that yield the same chunks.
  [[nodiscard]] Digest digest() const { return digest_; }

 private:
  /// Returns false if the chunk is full.
  bool add_extent(Chunk& chunk, ChunkPlace& place) const;

  const Share& share_;
  Sizing sizing_;
  bool is_optional_;
  std::vector<NodeGroup> groups_;
  std::vector<Queue> queues_;
  std::uint64_t total_bytes_ = 0;
  Digest digest_ = 0;
};

}  // namespace datastage
