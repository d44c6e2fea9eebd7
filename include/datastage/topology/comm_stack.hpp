#pragma once

#include <cstdint>

// What can be known of the communication libraries before they start.

namespace datastage {

/// The ranks to which a rank's library makes endpoints.
enum class PeerScope : std::uint8_t { own_node_and_lane, all };

/// For the MPI that the program was built with. It may be called before MPI_Init.
[[nodiscard]] PeerScope mpi_peers();

struct CommStack {
  bool cray_mpich = false;
  bool ucx_crosses_rails = false;  ///< UCX will be asked for endpoints to ranks on other rails.
  bool ucx_checks_routes = false;  ///< It refuses a TCP peer that has no route through its own interface.
  bool open_mpi_lists_interfaces = false;  ///< In a configuration file. A second list would be an error.
};

[[nodiscard]] CommStack detect_comm_stack(PeerScope peers);

/// Whether the user has confined MPI to TCP, so that naming an RDMA device would leave it with none.
[[nodiscard]] bool confined_to_tcp();

/// Whether the user has told Open MPI to use its own transports in place of UCX.
[[nodiscard]] bool open_mpi_uses_ob1();

}  // namespace datastage
