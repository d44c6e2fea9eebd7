#pragma once

#include <string>
#include <vector>

#include "datastage/compare/results.hpp"

namespace datastage {

/// The headings, then a row of printable cells for each variant. One without figures has just two cells:
/// its name and the reason.
[[nodiscard]] std::vector<std::vector<std::string>> table_cells(const Comparison& comparison);

/// The subject, the table, the bottlenecks, the findings and the verdict, for a terminal.
[[nodiscard]] std::string table_text(const Comparison& comparison);

}  // namespace datastage
