#pragma once

#include <cstdint>

#include "datastage/topology/machine.hpp"

// What can be known of the communication libraries before they start.

namespace datastage {

enum class MpiFamily : std::uint8_t {
  open_mpi,
  mpich,       ///< With its derivatives, such as Intel MPI and MVAPICH.
  cray_mpich,  ///< It has variables of its own for Slingshot.
  unknown,     ///< Any library may be in use, and any rank may talk to any other.
};

/// That of the MPI which the program was built with. It may be called before MPI_Init.
[[nodiscard]] MpiFamily linked_mpi();

struct CommStack {
  bool may_be_open_mpi = true;
  bool may_use_nccl = true;
  bool cray_mpich = false;
  bool ucx_has_verbs = true;       ///< Otherwise a verbs device is of no use to it.
  bool ucx_crosses_rails = false;  ///< UCX will be asked for endpoints to ranks on other rails.
  bool ucx_checks_routes = false;  ///< It refuses a TCP peer that has no route through its own interface.
  bool hcoll_must_yield = false;   ///< Open MPI may start HCOLL unasked, which talks across rails.
  bool daos_shares_libfabric = false;
};

[[nodiscard]] CommStack detect_comm_stack(MpiFamily mpi);

/// Whether MPI can use nothing but TCP, so that naming an RDMA device would leave it with none.
[[nodiscard]] bool confined_to_tcp(const Machine& machine, MpiFamily mpi);

/// Whether the MPI is Open MPI, and has been told to do without UCX.
[[nodiscard]] bool open_mpi_avoids_ucx(MpiFamily mpi);

/// Whether a DAOS client is part of this process already, as it is under DAOS's interception libraries.
[[nodiscard]] bool daos_is_loaded();
[[nodiscard]] bool daos_agent_is_installed();

}  // namespace datastage
