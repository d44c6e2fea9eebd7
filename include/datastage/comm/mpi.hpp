#pragma once

#include <mpi.h>

#include <cstdint>
#include <span>

#include "datastage/comm/network.hpp"

namespace datastage {

// What the files that see MPI have in common.

// Tags on MPI_COMM_WORLD, beyond those of Network. Open MPI sends the messages that make a communicator there
// too.
constexpr int make_comm_tag = 100;
constexpr int relay_tag = 101;

/// Throws Error with Exit::transport unless `result` is MPI_SUCCESS.
void check_mpi(int result, const char* call);

/// Throws Error if `count` does not fit MPI's int.
[[nodiscard]] int mpi_count(std::uint64_t count);

/// Collective over these ranks alone. Their communicator, in this order. MPI_Finalize frees it.
[[nodiscard]] MPI_Comm make_mpi_comm(std::span<const WorldRank> ranks);

}  // namespace datastage
