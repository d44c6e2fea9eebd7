#pragma once

#include <string>
#include <vector>

#include "datastage/topology/planner.hpp"

namespace datastage {

[[nodiscard]] std::string plan_table(const Machine& machine, const std::vector<RankBinding>& plan, Near near);
[[nodiscard]] std::string plan_json(const std::vector<RankBinding>& plan);

}  // namespace datastage
