#pragma once

#include <cstdint>

#include "datastage/topology/machine.hpp"

// The calling thread's CPUs and memory policy, which later threads and exec inherit. Failures throw Error.

namespace datastage {

[[nodiscard]] IdSet current_cpus();
void bind_cpus(const IdSet& cpus);
/// To all CPUs of the job's cpuset.
void unbind_cpus();

enum class MemoryPolicy : std::uint8_t {
  prefer,  ///< Spills to other nodes when these are full. Yields to a policy that is already set.
  strict,
};

/// False if nothing was done, as in a container that forbids memory policies.
bool bind_memory(const IdSet& numa, MemoryPolicy policy);

}  // namespace datastage
