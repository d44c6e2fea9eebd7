#pragma once

#include <cstdint>
#include <string>

#include "datastage/job/job.hpp"
#include "datastage/sys/limits.hpp"
#include "datastage/topology/bind_self.hpp"

// What users are told about the way in which they have started the job.

namespace datastage {

/// What to try if MPI cannot start. Empty if neither the binding nor a limit can be the cause.
[[nodiscard]] std::string advice_on_failed_start(const Binding& binding, const Allowance& allowance);

/// Collective over the world. Warns once for the whole job of ranks with poor CPUs, and of a limit on locked
/// memory that cuts into `memory_bytes` of buffers.
void warn_of_poor_start(const Job& job, const Binding& binding, const Allowance& allowance,
                        std::uint64_t memory_bytes);

}  // namespace datastage
