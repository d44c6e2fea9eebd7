#include "datastage/comm/cluster.hpp"

#include <algorithm>
#include <unordered_map>

#include "datastage/sys/environment.hpp"
#include "datastage/sys/file.hpp"
#include "datastage/sys/hash.hpp"
#include "datastage/sys/pack.hpp"
#include "datastage/sys/proc.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {

// Nodes are told apart by name and boot id: containers on different machines may share a name, and MPI's
// shared-memory split may leave every rank alone.
Cluster::Cluster(Comm& everyone) : world{everyone} {
  const Digest boot = digest_of(read_attribute("/proc/sys/kernel/random/boot_id"));
  const std::vector<std::string> identities = world.all_gather(packed(boot) + node_name());

  std::unordered_map<std::string_view, int> node_of_identity;
  std::vector<int> ranks_on;
  for (const std::string& identity : identities) {
    const auto [known, is_new] = node_of_identity.emplace(identity, nodes());
    if (is_new) {
      hosts.push_back(identity.substr(sizeof boot));
      ranks_on.push_back(0);
    }
    node_of_rank.push_back(known->second);
    local_rank_of_rank.push_back(ranks_on[known->second]++);
  }
  node = node_of_rank[world.rank()];
  local_rank = local_rank_of_rank[world.rank()];
  lanes = std::ranges::min(ranks_on);

  std::vector<int> of_lane(nodes());
  std::vector<int> of_node;
  for (int rank = 0; rank < world.size(); ++rank) {
    if (local_rank_of_rank[rank] == local_rank) of_lane[node_of_rank[rank]] = rank;
    if (node_of_rank[rank] == node && local_rank_of_rank[rank] < lanes) of_node.push_back(rank);
  }
  lane_comm = has_lane() && nodes() > 1 ? world.subgroup(of_lane) : solo_comm();
  node_comm = has_lane() && lanes > 1 ? world.subgroup(of_node) : solo_comm();
}

std::vector<std::string> Cluster::gather_from_leaders(std::string_view bytes) const {
  std::vector<std::string> by_rank = world.all_gather(is_leader() ? bytes : "");
  std::vector<std::string> by_node;
  for (std::size_t rank = 0; rank < by_rank.size(); ++rank) {
    if (local_rank_of_rank[rank] == 0) by_node.push_back(std::move(by_rank[rank]));
  }
  return by_node;
}

}  // namespace datastage
