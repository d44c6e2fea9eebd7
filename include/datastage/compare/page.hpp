#pragma once

#include <string>

#include "datastage/compare/results.hpp"

namespace datastage {

/// One HTML document that needs no other file, and has no script.
[[nodiscard]] std::string comparison_page(const Comparison& comparison);

}  // namespace datastage
