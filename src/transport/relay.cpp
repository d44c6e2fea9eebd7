#include "datastage/transport/relay.hpp"

#include "datastage/transport/slices.hpp"

namespace datastage {

std::optional<Route> route_to(const NodeGroup& receivers, NodeId reader, NodeId own, std::uint64_t turn) {
  NodeGroup others = receivers;
  std::erase(others.nodes, reader);
  if (own != reader && !others.contains(own)) return std::nullopt;
  if (others.nodes.empty()) return Route{};

  const int root = turn % 2 == 0 ? 0 : others.size() / 2;
  if (own == reader) return Route{.to = {others.nodes[root]}};
  const BroadcastRoute tree = broadcast_route(others.rank_of(own), root, others.size());
  Route route{.from = tree.parent ? others.nodes[*tree.parent] : reader};
  for (const int child : tree.children) route.to.push_back(others.nodes[child]);
  return route;
}

}  // namespace datastage
