#pragma once

#include <memory>
#include <vector>

#include "datastage/schedule/grid.hpp"
#include "datastage/transport/relay.hpp"
#include "datastage/transport/transport.hpp"

namespace datastage {

/// One rank of each node of a Grid, seen from one of them.
struct Peers {
  std::vector<WorldRank> ranks;  ///< By node.
  NodeId own;
  bool rdma = false;  ///< Whether all of them use it.
};

/// Collective over the peers. MPI_Iallgatherv in place on host memory.
[[nodiscard]] std::unique_ptr<Transport> mpi_transport(const Peers& peers, const Grid& grid);

/// Point-to-point messages, which need no set-up.
[[nodiscard]] std::unique_ptr<Relay> mpi_relay(const Peers& peers);

}  // namespace datastage
