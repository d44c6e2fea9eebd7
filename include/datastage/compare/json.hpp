#pragma once

#include <string>

#include "datastage/compare/results.hpp"

namespace datastage {

/// As docs/backends.md describes it.
[[nodiscard]] std::string comparison_json(const Comparison& comparison);

}  // namespace datastage
