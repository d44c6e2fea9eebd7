#pragma once

#include <optional>
#include <string>
#include <vector>

#include "datastage/comm/comm.hpp"

namespace datastage {

/// What a process knows of its place before it has talked to any other.
struct RankLocation {
  std::string host;
  /// Containers on different machines may share a host name, so nodes are told apart by this too.
  std::string boot_id;
  std::optional<int> ranks_on_node;  ///< If the launcher says.
};

/// Which ranks run on which node.
struct Layout {
  std::vector<std::string> hosts;    ///< By node.
  std::vector<NodeId> node_of_rank;  ///< By rank in the cluster's world.

  // For a cluster that has only some of the job's nodes, or has them in another order:
  std::vector<WorldRank> world_ranks;  ///< By rank in the cluster's world.
  std::optional<int> lanes;
  std::optional<int> nodes_with_source;
};

/// Collective over the network. If all nodes have as many ranks, and the launcher has dealt them out in
/// blocks, in turns or in runs of one length, no message passes between the lanes of different nodes.
[[nodiscard]] Layout discover_layout(Network& network, const RankLocation& own);

/// More children make a tree lower, but a parent sends a copy of each broadcast to each.
constexpr int children_per_node = 4;

/// The communicator of one rank on each of some nodes.
[[nodiscard]] std::unique_ptr<Comm> comm_across_nodes(Network& network, const std::vector<WorldRank>& ranks,
                                                      int children = children_per_node);

/// The tree over all ranks. The first rank of each node is the parent of the node's other ranks, and the
/// first ranks are joined as their nodes are.
[[nodiscard]] std::vector<Comm::Member> world_tree(const Layout& layout);

}  // namespace datastage
