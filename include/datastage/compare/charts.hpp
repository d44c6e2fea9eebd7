#pragma once

#include <string>
#include <vector>

#include "datastage/compare/results.hpp"

// Fragments of HTML with inline SVG, which page.cpp styles. Each variant passed must have a run.

namespace datastage {

/// A bar for each variant's median rate, and a dot for each run.
[[nodiscard]] std::string rate_chart(const std::vector<Variant>& variants);
/// A panel for each variant's typical run with a line for each NIC, all on the same scales.
[[nodiscard]] std::string nic_charts(const std::vector<Variant>& variants);
/// A bar for each variant's typical run, divided into its phases.
[[nodiscard]] std::string phase_chart(const std::vector<Variant>& variants);

}  // namespace datastage
