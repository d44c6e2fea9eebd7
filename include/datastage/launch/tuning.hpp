#pragma once

#include "datastage/sys/environment.hpp"

namespace datastage {

/// What is known of a rank's NICs before MPI starts.
struct NicFacts {
  bool chosen = false;  ///< MPI has been told which to use.
  bool rdma = false;
};

/// Overrides those defaults of MPI and its libraries that slow the transfer, unless the user or the site has
/// chosen a value.
void offer_mpi_defaults(EnvironmentDefaults& defaults, NicFacts nics);

}  // namespace datastage
