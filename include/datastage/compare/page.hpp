#pragma once

#include <string>

#include "datastage/compare/results.hpp"

namespace datastage {

// Each is one HTML document that needs no other file, and has no script.

/// It leads with the findings and the verdict.
[[nodiscard]] std::string comparison_page(const Comparison& comparison);
/// For variants that are each one report. It leads with what limited them.
[[nodiscard]] std::string reports_page(const Comparison& reports);

}  // namespace datastage
