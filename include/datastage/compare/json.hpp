#pragma once

#include <string>

#include "datastage/compare/results.hpp"

namespace datastage {

/// Reads a file that `datastage --report` wrote. Throws Error with Exit::usage.
[[nodiscard]] Measurement read_report(const std::string& path);

/// As docs/backends.md describes it.
[[nodiscard]] std::string comparison_json(const Comparison& comparison);

}  // namespace datastage
