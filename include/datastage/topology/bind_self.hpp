#pragma once

#include <optional>
#include <string>
#include <vector>

namespace datastage {

/// What --bind and --nics ask for.
struct BindRequest {
  bool enabled = true;
  std::optional<std::string> nics;  ///< As typed.
};

/// What this rank was bound to.
struct Binding {
  std::vector<std::string> nics;  ///< Empty if the choice was left to MPI.
  bool rdma = false;              ///< Its traffic is expected to bypass the kernel's TCP.
  std::vector<std::string> gpus;  ///< PCI bus ids such as "0000:03:00.0", the best for this rank first.
};

/// Binds this process to its NICs, CPUs and memory. Call it before MPI_Init and before any thread starts.
[[nodiscard]] Binding bind_self(const BindRequest& request);

}  // namespace datastage
