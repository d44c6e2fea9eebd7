#pragma once

#include <functional>
#include <vector>

#include "datastage/comm/cluster.hpp"
#include "datastage/model/share.hpp"
#include "datastage/sink/block_log.hpp"

namespace datastage {

/// Where a node has a block.
enum class Held : std::uint8_t { nowhere, published, partial };

/// Which of a lane's blocks this node has, and their digests. Blocks are named by their index in the share.
/// Threads may share it, each with blocks of its own.
class BlockMap {
 public:
  explicit BlockMap(const Share& share);

  [[nodiscard]] Held held(std::uint64_t block) const { return held_[block]; }
  [[nodiscard]] bool is_held(std::uint64_t block) const { return held_[block] != Held::nowhere; }
  /// Whether this node is to have the block, and does not.
  [[nodiscard]] bool is_lacking(std::uint64_t block) const { return is_wanted_[block] && !is_held(block); }
  [[nodiscard]] std::uint64_t count_lacking() const;
  void set_held(std::uint64_t block, Held where) { held_[block] = where; }
  void set_held(const Extent& extent, Held where);

  /// `unknown_digest` until a record or a transfer has told. A block that is held and known can be forwarded.
  [[nodiscard]] Digest digest(std::uint64_t block) const { return digests_[block]; }
  [[nodiscard]] std::span<const Digest> digests() const { return digests_; }
  /// What this node holds under another digest is wrong, and so no longer counts as held.
  void learn_digest(std::uint64_t block, Digest digest);
  /// The nth block of an extent, as journals and records have it.
  [[nodiscard]] BlockDigest for_log(const Extent& extent, std::uint32_t nth) const;

  /// Whether this run has written the block from a transfer.
  [[nodiscard]] bool has_arrived(std::uint64_t block) const { return has_arrived_[block] != 0; }
  void note_arrival(const Extent& extent);

  /// Collective over the world. The bytes of the blocks for which `counts` holds on any node.
  [[nodiscard]] std::uint64_t bytes_on_any_node(const Cluster& cluster,
                                                const std::function<bool(std::uint64_t)>& counts) const;

 private:
  const Share& share_;
  std::vector<bool> is_wanted_;
  std::vector<Held> held_;
  std::vector<Digest> digests_;
  std::vector<std::uint8_t> has_arrived_;
};

}  // namespace datastage
