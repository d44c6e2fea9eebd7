#pragma once

#include <cstdint>

#include "datastage/topology/id_set.hpp"

// The calling thread's CPUs and memory policy, which later threads and exec inherit. Failures throw Error.

namespace datastage {

class HwlocTopology;

/// How many CPUs the calling thread may run on. It needs no topology, so any thread may ask at any time.
[[nodiscard]] std::size_t usable_cpu_count();

[[nodiscard]] IdSet current_cpus(const HwlocTopology& topology);
void bind_cpus(const HwlocTopology& topology, const IdSet& cpus);
/// To all CPUs of the job's cpuset.
void unbind_cpus(const HwlocTopology& topology);

/// Allocates on these NUMA nodes only. False where memory policies are forbidden, as in some containers.
[[nodiscard]] bool bind_memory(const HwlocTopology& topology, const IdSet& numa);
/// Allocates on these NUMA nodes until they are full, and then on others. It yields to a policy that is
/// already set, and does nothing where it cannot.
void prefer_memory(const HwlocTopology& topology, const IdSet& numa);

}  // namespace datastage
