#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

// Fitting a process into its resource limits (ulimit).

namespace datastage {

/// What the limits leave for I/O threads and their buffers.
struct Allowance {
  std::size_t threads = SIZE_MAX;
  std::uint64_t buffer_bytes = UINT64_MAX;
  std::optional<std::uint64_t> lock_limit_bytes;  ///< If a limit on locked memory applies to the buffers.
};

/// Call it before any thread starts. Raises the limit on open files as far as it may, and under a limit on
/// address space makes threads cheap. Throws Error with Exit::usage if too few files may be open.
[[nodiscard]] Allowance adapt_to_limits();

/// For a process that uses RDMA, which locks its buffers in memory. Raises the limit on that as far as it
/// may, and fits the buffers into it, down to `least_buffer_bytes`.
void adapt_to_lock_limit(Allowance& allowance, std::uint64_t least_buffer_bytes);

}  // namespace datastage
