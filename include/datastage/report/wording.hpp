#pragma once

#include <string>

#include "datastage/report/report.hpp"

// A report in printable sentences, for the terminal and for the page.

namespace datastage {

/// "Shared storage set the pace."
[[nodiscard]] std::string bottleneck_text(const Report& report);
/// "The NIC of n2 is 9.6 times slower than is typical: 6.25 MB/s against 60 MB/s."
[[nodiscard]] std::string slow_node_text(const SlowNode& node);
/// What to try about the slowest node, or else about the bottleneck. It may be empty.
[[nodiscard]] std::string advice_for(const Report& report);

/// The user's own settings, the bytes and rate of each NIC, and the diagnosis, as lines for a terminal.
[[nodiscard]] std::string summary_text(const Report& report);

}  // namespace datastage
