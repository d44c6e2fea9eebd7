#pragma once

#include <string>

#include "datastage/report/report.hpp"

namespace datastage {

/// HTML with a panel for each part of a node that was measured, in which each node is a dot. Slow nodes are
/// marked and named. Empty if there is nothing to compare.
[[nodiscard]] std::string node_charts(const Report& report);

}  // namespace datastage
