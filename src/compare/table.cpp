#include "datastage/compare/table.hpp"

#include <fmt/core.h>

#include "datastage/report/wording.hpp"
#include "datastage/sys/figures.hpp"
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

std::string bottleneck_line(const Variant& variant) {
  if (!variant.has_figures() || !variant.typical_run().report) return "";
  const Report& report = *variant.typical_run().report;
  std::string line = fmt::format("{}: {}", variant.name, bottleneck_text(report));
  if (!report.slow_nodes.empty()) line += ' ' + slow_node_text(report.slow_nodes.front());
  return escaped(line) + '\n';
}

}  // namespace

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
  std::string text = comparison.subject + "\n\n" + format_table(table_cells(comparison)) + '\n';
  for (const Variant& variant : comparison.variants) text += bottleneck_line(variant);
  if (!comparison.findings.empty()) text += '\n' + format_list(comparison.findings, "\n") + '\n';
  return comparison.verdict ? fmt::format("{}\nVerdict: {}\n", text, comparison.verdict->text) : text;
}

}  // namespace datastage
