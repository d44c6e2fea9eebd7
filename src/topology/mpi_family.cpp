#include <mpi.h>

#include "datastage/topology/comm_stack.hpp"

namespace datastage {

MpiFamily linked_mpi() {
#if defined(CRAY_MPICH_VERSION)
  return MpiFamily::cray_mpich;
#elif defined(MPICH)
  return MpiFamily::mpich;
#elif defined(OPEN_MPI)
  return MpiFamily::open_mpi;
#else
  return MpiFamily::unknown;
#endif
}

}  // namespace datastage
