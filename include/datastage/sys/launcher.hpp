#pragma once

#include <optional>
#include <string_view>

// Dealings with the launcher that do not pass through MPI.

namespace datastage {

/// A process's position among those that its launcher started on this host.
struct LocalRank {
  std::string_view launcher;  ///< "Open MPI", "Slurm" and so on.
  int rank = 0;
  std::optional<int> size;  ///< Above `rank`. Not every launcher says.

  /// The size, or else a guess: the fewest ranks that include this one and share `devices` evenly.
  [[nodiscard]] int size_or_multiple_of(std::size_t devices) const;
};

/// From the innermost of torchrun, Open MPI, Hydra, PALS, Flux and Slurm.
[[nodiscard]] std::optional<LocalRank> local_rank();

/// How many processes the launcher says it started in the whole job. A batch script or an salloc shell was
/// not launched, however many tasks its allocation has.
[[nodiscard]] std::optional<int> launched_ranks();

/// Which of them this is. 0 where the launcher does not say. MPI_Init may change the answer.
[[nodiscard]] int launched_rank();

/// Whether this process may have peers. The only process of its job has none, and needs no MPI.
[[nodiscard]] bool under_launcher();

/// How many nodes a Slurm job has, if this process is in one but no launcher started it; else 1.
[[nodiscard]] int nodes_around_unlaunched_process();

// For a process that will exit without MPI_Finalize, which the launcher would otherwise take for a failure.

/// Signs off at Open MPI's launcher, if that started the process.
void leave_pmix();
/// Waits for all ranks at MPICH's launcher, and signs off there. Returns false under any other launcher.
[[nodiscard]] bool leave_hydra();

}  // namespace datastage
