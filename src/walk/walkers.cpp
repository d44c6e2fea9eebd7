#include "datastage/walk/walkers.hpp"

#include <algorithm>

#include "datastage/sys/assert.hpp"
#include "datastage/sys/pack.hpp"

namespace datastage {

Walkers::Walkers(const Cluster& cluster, ThreadPool& threads, RunStep step)
    : cluster_{cluster}, threads_{threads}, step_{std::move(step)} {
  const int nodes = std::min(cluster.nodes_with_source, most);
  const int walkers = std::min(nodes * cluster.lanes, most);
  for (int node = 1; node <= nodes; ++node) first_of_node_.push_back(node * walkers / nodes);
}

std::size_t Walkers::count_on(std::size_t node) const {
  return node < node_count() ? first_of_node_[node + 1] - first_of_node_[node] : 0;
}

std::size_t Walkers::node_of(std::size_t walker) const {
  ensure(walker < size(), "a task names a walker that exists");
  return std::ranges::upper_bound(first_of_node_, walker) - first_of_node_.begin() - 1;
}

std::optional<std::size_t> Walkers::own() const {
  const std::size_t node = cluster_.node.index();
  if (cluster_.lane.index() >= count_on(node)) return std::nullopt;
  return first_of_node_[node] + cluster_.lane.index();
}

bool Walkers::fill_own_lane() const { return cluster_.lane.index() < size() / cluster_.nodes_with_source; }

std::size_t Walkers::neighbour_of(std::size_t walker) const {
  const std::size_t lane = walker - leader_of(walker);
  const std::size_t next_node = (node_of(walker) + 1) % node_count();
  return first_of_node_[next_node] + lane % count_on(next_node);
}

std::string Walkers::scatter(std::vector<std::string> by_walker) const {
  std::vector<std::string> by_node;
  if (cluster_.world.is_root()) {
    ensure(by_walker.size() == size(), "there is a part for each walker");
    by_node.resize(cluster_.nodes());
    for (std::size_t walker = 0; walker < size(); ++walker) {
      const std::string part = std::move(by_walker[walker]);
      pack(by_node[node_of(walker)], part);
    }
  }
  std::vector<std::string> by_lane(cluster_.node_comm->size());
  if (cluster_.is_leader()) {
    const std::string of_node = cluster_.lane_comm->scatter(std::move(by_node));
    Unpacker unpack{of_node};
    for (std::size_t lane = 0; !unpack.empty(); ++lane) unpack(by_lane.at(lane));
  }
  return cluster_.node_comm->scatter(std::move(by_lane));
}

std::string Walkers::gather(std::string_view mine) const {
  const std::string of_node = concatenated(cluster_.node_comm->gather(mine));
  return cluster_.is_leader() ? concatenated(cluster_.lane_comm->gather(of_node)) : "";
}

std::string concatenated(std::vector<std::string> parts) {
  std::size_t bytes = 0;
  for (const std::string& part : parts) bytes += part.size();
  std::string whole;
  whole.reserve(bytes);
  for (std::string& part : parts) {
    const std::string freed = std::move(part);
    whole += freed;
  }
  return whole;
}

}  // namespace datastage
