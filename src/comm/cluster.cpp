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
    : world{network, Tag::world, world_tree(layout)},
      hosts{std::move(layout.hosts)},
      node_of_rank{std::move(layout.node_of_rank)},
      lane_of_rank{number_within_nodes(node_of_rank, nodes())},
      node{node_of_rank.at(world.rank())},
      lane{lane_of_rank.at(world.rank())},
      lanes{layout.lanes.value_or(fewest_ranks_on_a_node(node_of_rank, nodes()))},
      nodes_with_source{layout.nodes_with_source.value_or(nodes())},
      lane_comm{has_lane() ? make_lane_comm() : comm_of_one(network, Tag::lane)},
      node_comm{has_lane() ? make_node_comm() : comm_of_one(network, Tag::node)} {}

std::unique_ptr<Comm> Cluster::make_lane_comm() const {
  std::vector<WorldRank> ranks(nodes());
  for (int other = 0; other < world.size(); ++other) {
    if (lane_of_rank[other] == lane) ranks[node_of_rank[other].index()] = world.world_rank_of(other);
  }
  return comm_across_nodes(world.network(), ranks);
}

std::unique_ptr<Comm> Cluster::make_node_comm() const {
  std::vector<Comm::Member> members;
  for (int other = 0; std::ssize(members) < lanes; ++other) {
    if (node_of_rank[other] == node)
      members.push_back({.world_rank = world.world_rank_of(other), .parent = 0});
  }
  return std::make_unique<Comm>(world.network(), Tag::node, std::move(members));
}

Layout Cluster::layout_of(const std::vector<NodeId>& chosen, int with_source) const {
  std::vector<std::vector<WorldRank>> ranks_of_node(nodes());
  for (int other = 0; other < world.size(); ++other)
    ranks_of_node[node_of_rank[other].index()].push_back(world.world_rank_of(other));
  Layout layout{.lanes = lanes, .nodes_with_source = with_source};
  for (NodeId next; next.index() < chosen.size(); ++next) {
    layout.hosts.push_back(host_of(chosen[next.index()]));
    for (const WorldRank member : ranks_of_node[chosen[next.index()].index()]) {
      layout.node_of_rank.push_back(next);
      layout.world_ranks.push_back(member);
    }
  }
  return layout;
}

}  // namespace datastage
