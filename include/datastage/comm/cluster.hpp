#pragma once

#include <memory>
#include <string>
#include <vector>

#include "datastage/comm/comm.hpp"

namespace datastage {

/// Where the ranks are. There are as many lanes as the smallest node has ranks. A rank beyond that is a
/// surplus rank: it joins the world's collectives, but is alone in its `lane` and `node_comm` and carries
/// nothing.
struct Cluster {
  /// Collective over `everyone`.
  explicit Cluster(Comm& everyone);

  [[nodiscard]] int nodes() const { return static_cast<int>(hosts.size()); }
  [[nodiscard]] bool has_lane() const { return local_rank < lanes; }
  /// One rank of each node does what must be done once per node.
  [[nodiscard]] bool is_leader() const { return local_rank == 0; }
  [[nodiscard]] const std::string& host_of(int world_rank) const { return hosts[node_of_rank[world_rank]]; }

  /// Collective over the world. The bytes that each node's leader passes, by node.
  [[nodiscard]] std::vector<std::string> gather_from_leaders(std::string_view bytes) const;

  Comm& world;
  std::vector<std::string> hosts;  ///< By node, in the order of their first ranks.
  std::vector<int> node_of_rank;
  std::vector<int> local_rank_of_rank;
  int node = 0;
  int local_rank = 0;  ///< Also the number of this rank's lane.
  int lanes = 0;
  std::unique_ptr<Comm> lane_comm;  ///< One rank of each node, ordered by node.
  std::unique_ptr<Comm> node_comm;  ///< This node's carrying ranks, ordered by lane.
};

}  // namespace datastage
