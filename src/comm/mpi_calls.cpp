#include <fmt/core.h>

#include <array>
#include <climits>
#include <vector>

#include "datastage/comm/mpi.hpp"
#include "datastage/sys/error.hpp"

namespace datastage {

void check_mpi(int result, const char* call) {
  if (result == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(result, text.data(), &length);
  throw Error{Exit::transport, fmt::format("{} failed: {}", call, text.data())};
}

int mpi_count(std::uint64_t count) {
  if (count > INT_MAX) throw Error{Exit::transport, fmt::format("{} elements overflow an MPI count", count)};
  return static_cast<int>(count);
}

// MPI_Comm_split would send between all ranks of the world.
MPI_Comm make_mpi_comm(std::span<const WorldRank> ranks) {
  std::vector<int> numbers;
  for (const WorldRank rank : ranks) numbers.push_back(rank.value());
  MPI_Group world = MPI_GROUP_NULL;
  MPI_Group members = MPI_GROUP_NULL;
  MPI_Comm comm = MPI_COMM_NULL;
  check_mpi(MPI_Comm_group(MPI_COMM_WORLD, &world), "MPI_Comm_group");
  check_mpi(MPI_Group_incl(world, mpi_count(numbers.size()), numbers.data(), &members), "MPI_Group_incl");
  check_mpi(MPI_Comm_create_group(MPI_COMM_WORLD, members, make_comm_tag, &comm), "MPI_Comm_create_group");
  check_mpi(MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
  MPI_Group_free(&members);
  MPI_Group_free(&world);
  return comm;
}

}  // namespace datastage
