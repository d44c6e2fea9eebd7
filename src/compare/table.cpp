#include "datastage/compare/table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

std::string bytes_per_nic(const Measurement& run) {
  std::string text;
  for (const NicTraffic& nic : run.nics) {
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", escaped(nic.name),
                        nic.bytes ? decimal_units(*nic.bytes) : "unavailable");
  }
  return text.empty() ? "unavailable" : text;
}

}  // namespace

std::string decimal_units(double bytes, std::string_view per) {
  constexpr std::array units{"B", "kB", "MB", "GB", "TB", "PB"};
  std::size_t unit = 0;
  for (; bytes >= 999.5 && unit + 1 < units.size(); ++unit) bytes /= 1000;
  return fmt::format("{:.3g} {}{}", bytes, units[unit], per);
}

std::vector<std::vector<std::string>> table_cells(const Comparison& comparison) {
  std::vector<std::vector<std::string>> rows{
      {"Variant", "Median rate", "Spread", "Ratio", "Time", "CPU time per node", "Received per NIC"}};
  for (const Variant& variant : comparison.variants) {
    if (!variant.has_figures()) {
      rows.push_back({escaped(variant.name), fmt::format("{}: {}", name_of(variant.state), variant.reason)});
      continue;
    }
    const Measurement& run = variant.typical_run();
    rows.push_back({escaped(variant.name), decimal_units(variant.median_rate(), "/s"),
                    variant.runs.size() > 1 ? fmt::format("{:.1f}%", 100 * variant.spread()) : "-",
                    fmt::format("{:.2f}", comparison.ratio(variant)), fmt::format("{:.2f} s", run.seconds),
                    fmt::format("{:.2f} s", run.cpu_seconds), bytes_per_nic(run)});
  }
  return rows;
}

std::string table_text(const Comparison& comparison) {
  const auto rows = table_cells(comparison);
  std::vector<std::size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (std::size_t at = 0; at + 1 < row.size(); ++at) widths[at] = std::max(widths[at], row[at].size());
  }
  std::string text = comparison.subject + "\n\n";
  for (const auto& row : rows) {
    text += fmt::format("{:{}}  ", row.front(), widths.front());
    for (std::size_t at = 1; at + 1 < row.size(); ++at) text += fmt::format("{:>{}}  ", row[at], widths[at]);
    text += row.back() + '\n';
  }
  return comparison.verdict ? fmt::format("{}\nVerdict: {}\n", text, comparison.verdict->text) : text;
}

}  // namespace datastage
