#include <mpi.h>

#include "datastage/topology/comm_stack.hpp"

namespace datastage {

// MPICH's UCX netmod makes an endpoint to every rank inside MPI_Init, and fails if UCX refuses one. Open MPI
// does so only for the ranks of its own node, and makes the others when they are first used.
PeerScope mpi_peers() {
#ifdef MPICH
  return PeerScope::all;
#else
  return PeerScope::own_node_and_lane;
#endif
}

}  // namespace datastage
