#include "datastage/compare/table.hpp"

#include <fmt/core.h>

#include <array>

#include "datastage/sys/table.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

std::string bytes_per_nic(const Measurement& run) {
  std::vector<std::string> cells;
  for (const NicTraffic& nic : run.nics) {
    cells.push_back(escaped(nic.name) + ' ' + (nic.bytes ? decimal_units(*nic.bytes) : "unavailable"));
  }
  return cells.empty() ? "unavailable" : format_list(cells, ", ");
}

}  // namespace

std::string decimal_units(double bytes, std::string_view per) {
  constexpr std::array units{"B", "kB", "MB", "GB", "TB", "PB"};
  std::size_t unit = 0;
  while (bytes >= 999.5 && unit + 1 < units.size()) {
    bytes /= 1000;
    ++unit;
  }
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
  const std::string text = comparison.subject + "\n\n" + format_table(table_cells(comparison));
  return comparison.verdict ? fmt::format("{}\nVerdict: {}\n", text, comparison.verdict->text) : text;
}

}  // namespace datastage
