#pragma once

#include <memory>

#include "datastage/comm/comm.hpp"
#include "datastage/schedule/grid.hpp"
#include "datastage/transport/transport.hpp"

namespace datastage {

/// Collective over `lane`. MPI_Iallgatherv in place on host memory; for a lane of one node, nothing at all.
/// `rdma` must be the same on every rank.
[[nodiscard]] std::unique_ptr<Transport> mpi_transport(Comm& lane, const Grid& grid, bool rdma);

}  // namespace datastage
