#pragma once

#include <string>
#include <vector>

#include "datastage/topology/machine.hpp"

namespace datastage {

/// What a launcher has started a rank on.
struct CpuGrant {
  std::vector<Core> cores;
  std::size_t cores_of_node = 0;
  int sharers = 1;  ///< The ranks that have these same cores.
  bool is_from_slurm = false;
};

struct CpuVerdict {
  /// Whether a thread may poll without pause, which takes a core that reading and hashing must not need.
  bool may_spin = true;
  /// What the user should change, if anything. It is the same for all ranks that have the same trouble.
  std::string warning;
};

/// `ports` are those that the rank is bound to. A pure function.
[[nodiscard]] CpuVerdict judge_cpus(const CpuGrant& grant, const std::vector<Port>& ports);

}  // namespace datastage
