#pragma once

#include <optional>
#include <string>
#include <vector>

#include "datastage/topology/comm_stack.hpp"
#include "datastage/topology/cpu_supply.hpp"
#include "datastage/topology/machine.hpp"

namespace datastage {

/// What --bind and --nics ask for.
struct BindRequest {
  bool enabled = true;
  std::optional<std::string> nics;  ///< As typed.
  bool uses_gpu = false;            ///< Otherwise Binding::gpus may be left empty.
  bool reads_daos = false;
  bool has_listed_sources = false;  ///< They are not known yet, and may be in DAOS.
};

/// What this rank was bound to.
struct Binding {
  std::vector<std::string> nics;  ///< Empty if the choice was left to MPI.
  bool rdma = false;              ///< Its traffic is expected to bypass the kernel's TCP.
  Fabric fabric = Fabric::ethernet;
  std::vector<std::string> gpus;  ///< PCI bus ids such as "0000:03:00.0", the best for this rank first.

  IdSet cpus;  ///< Where it runs now, bound or not.
  Locality locality;
  CpuVerdict cpu_verdict;
  Distance distance = Distance::unknown;  ///< From those CPUs to the farthest of its planned NICs.
  std::vector<std::string> planned;       ///< The NICs that its traffic should take, bound or not.
  std::vector<std::string> settings;      ///< NAME=VALUE for each variable that was set.
  std::vector<std::string> kept;          ///< Likewise for those of the user's that were left in force.
  std::vector<std::string> notes;         ///< Why ports were passed over.
  std::string unbound;                    ///< Why the choice was left to MPI, if it was.
  bool named = false;                     ///< By --nics.

  std::vector<Port> ports;        ///< All of the node's, whose counters are worth reading.
  std::vector<std::string> good;  ///< Those of them that a job should keep busy.
};

/// Binds this process to its NICs, CPUs and memory. Call it before MPI_Init and before any thread starts.
[[nodiscard]] Binding bind_self(const BindRequest& request, MpiFamily mpi);

}  // namespace datastage
