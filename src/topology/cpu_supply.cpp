#include "datastage/topology/cpu_supply.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace datastage {
namespace {

bool is_out_of_reach_of(const std::vector<Core>& cores, const Port& port) {
  const auto shares_package = [&](const Core& core) {
    return intersects(core.locality.packages, port.locality.packages);
  };
  return !port.locality.packages.empty() && std::ranges::none_of(cores, shares_package);
}

}  // namespace

CpuVerdict judge_cpus(const CpuGrant& grant, const std::vector<Port>& ports) {
  const auto cores = std::ssize(grant.cores);
  const bool is_far =
      std::ranges::any_of(ports, [&](const Port& port) { return is_out_of_reach_of(grant.cores, port); });
  // A small machine or container has no more to give, but Slurm gives a task one CPU unless asked.
  const bool is_starved = grant.cores.size() < grant.cores_of_node &&
                          (cores == 1 || (grant.is_from_slurm && cores <= grant.sharers));
  CpuVerdict verdict{.may_spin = !is_far && cores / grant.sharers >= 2};
  if (!is_starved && !is_far) return verdict;

  const char* const trouble =
      is_starved ? "with one core each for reading, hashing and MPI" : "on another socket than their NICs";
  const char* const remedy =
      grant.is_from_slurm ? "allocate whole nodes with --exclusive, and run srun --cpu-bind=none in them"
                          : "turn the launcher's binding off, as with mpirun --bind-to none";
  verdict.warning = fmt::format("ranks were started {}, which is slow; {}", trouble, remedy);
  return verdict;
}

}  // namespace datastage
