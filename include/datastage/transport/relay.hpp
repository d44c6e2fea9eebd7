#pragma once

#include <optional>
#include <span>
#include <vector>

#include "datastage/schedule/grid.hpp"

namespace datastage {

/// A node's part in carrying a chunk to the few nodes that need it.
struct Route {
  std::optional<NodeId> from;
  std::vector<NodeId> to;
};

/// The reader sends the chunk once, and the receivers pass it on along a binary tree. Chunks alternate
/// between two trees by `turn`, and a node that forwards two copies in one is a leaf of the other. Nothing if
/// `own` has no part.
[[nodiscard]] std::optional<Route> route_to(const NodeGroup& receivers, NodeId reader, NodeId own,
                                            std::uint64_t turn);

/// Carries chunks from node to node, in host memory. For the main thread only. A failure throws Error.
class Relay {
 public:
  virtual ~Relay() = default;

  /// Never waits. All nodes start the chunks in which they have a part in the same order.
  virtual void start(std::span<std::byte> chunk, const Route& route, std::size_t message_bytes) = 0;
  /// Makes progress without waiting. Returns how many chunks have finished so far, in the order they began.
  [[nodiscard]] virtual std::uint64_t poll() = 0;
};

}  // namespace datastage
