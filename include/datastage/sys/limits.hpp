#pragma once

#include <cstddef>
#include <cstdint>

// Fitting a process into its resource limits (ulimit).

namespace datastage {

/// What the limits leave for I/O threads and their buffers.
struct Allowance {
  std::size_t threads = SIZE_MAX;
  std::uint64_t buffer_bytes = UINT64_MAX;
};

/// Call it before any thread starts. Raises the limit on open files as far as it may, and under a limit on
/// address space makes threads cheap. Throws Error with Exit::usage if too few files may be open.
[[nodiscard]] Allowance adapt_to_limits();

}  // namespace datastage
