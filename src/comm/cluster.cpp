#include "datastage/comm/cluster.hpp"

#include <algorithm>

namespace datastage {
namespace {

std::vector<LaneId> number_within_nodes(const std::vector<NodeId>& node_of_rank, int nodes) {
  std::vector<LaneId> next_on_node(nodes);
  std::vector<LaneId> lane_of_rank;
  for (const NodeId node : node_of_rank) {
    lane_of_rank.push_back(next_on_node[node.index()]);
    ++next_on_node[node.index()];
  }
  return lane_of_rank;
}

int fewest_ranks_on_a_node(const std::vector<NodeId>& node_of_rank, int nodes) {
  std::vector<int> ranks_on_node(nodes);
  for (const NodeId node : node_of_rank) ++ranks_on_node[node.index()];
  return std::ranges::min(ranks_on_node);
}

std::unique_ptr<Comm> comm_of_one(Network& network, Tag tag) {
  return std::make_unique<Comm>(network, tag, std::vector{Comm::Member{network.rank()}});
}

}  // namespace

Cluster::Cluster(Network& network, Layout layout)
    : hosts{std::move(layout.hosts)},
      node_of_rank{std::move(layout.node_of_rank)},
      lane_of_rank{number_within_nodes(node_of_rank, nodes())},
      node{node_of_rank.at(network.rank().index())},
      lane{lane_of_rank.at(network.rank().index())},
      lanes{fewest_ranks_on_a_node(node_of_rank, nodes())},
      world{network, Tag::world, world_tree(node_of_rank)},
      lane_comm{has_lane() ? make_lane_comm() : comm_of_one(network, Tag::lane)},
      node_comm{has_lane() ? make_node_comm() : comm_of_one(network, Tag::node)} {}

std::unique_ptr<Comm> Cluster::make_lane_comm() const {
  std::vector<Comm::Member> members(nodes());
  for (WorldRank other; other.value() < world.size(); ++other) {
    if (lane_of_rank[other.index()] != lane) continue;
    const NodeId its_node = node_of_rank[other.index()];
    members[its_node.index()] = {other, parent_node(its_node).value()};
  }
  return std::make_unique<Comm>(world.network(), Tag::lane, std::move(members));
}

std::unique_ptr<Comm> Cluster::make_node_comm() const {
  std::vector<Comm::Member> members;
  for (WorldRank other; std::ssize(members) < lanes; ++other) {
    if (node_of_rank[other.index()] == node) members.push_back({.world_rank = other, .parent = 0});
  }
  return std::make_unique<Comm>(world.network(), Tag::node, std::move(members));
}

}  // namespace datastage
