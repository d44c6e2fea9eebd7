#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "datastage/comm/comm.hpp"
#include "datastage/comm/layout.hpp"

namespace datastage {

/// Where the ranks are, and their communicators. No message of these passes between the lanes of different
/// nodes.
///
/// There are as many lanes as the smallest node has ranks. A rank beyond that is a surplus rank: it joins the
/// world's collectives, but is alone in its `lane_comm` and its `node_comm`, and carries nothing.
class Cluster {
 public:
  Cluster(Network& network, Layout layout);

  [[nodiscard]] int nodes() const { return static_cast<int>(hosts.size()); }
  [[nodiscard]] WorldRank rank() const { return world.network().rank(); }
  [[nodiscard]] bool has_lane() const { return lane.value() < lanes; }
  /// The first rank of each node does what must be done once per node.
  [[nodiscard]] bool is_leader() const { return lane == LaneId{0}; }
  [[nodiscard]] bool is_on_first_node() const { return node == NodeId{0}; }
  [[nodiscard]] bool has_source() const { return node.value() < nodes_with_source; }
  [[nodiscard]] const std::string& host() const { return host_of(node); }
  [[nodiscard]] const std::string& host_of(NodeId other) const { return hosts.at(other.index()); }
  /// For the cluster of all nodes.
  [[nodiscard]] const std::string& host_of(WorldRank other) const {
    return host_of(node_of_rank.at(other.index()));
  }

  /// Of a cluster with these nodes, in this order, and as many lanes as this one.
  [[nodiscard]] Layout layout_of(const std::vector<NodeId>& chosen, int with_source) const;

  mutable Comm world;
  const std::vector<std::string> hosts;    ///< By node.
  const std::vector<NodeId> node_of_rank;  ///< By rank in `world`.
  const std::vector<LaneId> lane_of_rank;  ///< Likewise.
  const NodeId node;
  const LaneId lane;
  const int lanes;
  const int nodes_with_source;  ///< These come first. The others must leave the source alone.

  const std::unique_ptr<Comm> lane_comm;  ///< One rank of each node, ordered by node.
  const std::unique_ptr<Comm> node_comm;  ///< This node's ranks that have a lane, ordered by lane.

 private:
  [[nodiscard]] std::unique_ptr<Comm> make_lane_comm() const;
  [[nodiscard]] std::unique_ptr<Comm> make_node_comm() const;
};

}  // namespace datastage
