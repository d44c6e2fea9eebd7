#pragma once

#include <vector>

#include "datastage/topology/comm_stack.hpp"
#include "datastage/topology/library_settings.hpp"
#include "datastage/topology/planner.hpp"

// The environment variables by which communication libraries are told which NICs to use.

namespace datastage {

/// What keeps this local rank's traffic on its ports. A pure function.
[[nodiscard]] std::vector<Setting> nic_settings(const Machine& machine, const Rails& rails,
                                                const std::vector<RankBinding>& plan, int rank,
                                                const CommStack& stack);

}  // namespace datastage
