#pragma once

#include <string>

#include "datastage/topology/machine.hpp"

// A site's FILE.sh defines bash arrays with one list for each local rank. bash sources it, since such files
// compute their arrays. Failures throw Error with Exit::usage.

namespace datastage {

/// Those of the job's CPUs that bind_cpu_cores, or else bind_cpu_nodes, gives this rank. Never empty.
[[nodiscard]] IdSet site_cpus(const std::string& path, int rank, const Machine& machine);

/// The NUMA nodes that bind_mem gives this rank.
[[nodiscard]] IdSet site_memory(const std::string& path, int rank, const Machine& machine);

}  // namespace datastage
