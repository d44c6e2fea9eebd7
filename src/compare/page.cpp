#include "datastage/compare/page.hpp"

#include <fmt/core.h>

#include "datastage/compare/charts.hpp"
#include "datastage/compare/table.hpp"

namespace datastage {
namespace {

constexpr std::string_view page_head = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>datastage comparison</title>
<style>
:root { color-scheme: light dark; --faint: #8884; }
body { font: 14px/1.45 system-ui, sans-serif; max-width: 1100px; margin: 24px auto; padding: 0 20px; }
h1 { font-size: 22px; margin: 0; }
h2 { font-size: 16px; margin: 26px 0 0; }
p { margin: 4px 0; overflow-wrap: anywhere; }
.note { opacity: .7; }
.verdict { margin: 14px 0; padding: 10px 14px; border-left: 4px solid #0072b2; background: #0072b218; }
table { border-collapse: collapse; width: 100%; margin-top: 12px; font-variant-numeric: tabular-nums; }
th, td { padding: 5px 10px; border-bottom: 1px solid var(--faint); text-align: right; white-space: nowrap; }
tr > :first-child { text-align: left; padding-left: 0; }
tr > :last-child { text-align: left; white-space: normal; }
.legend span { margin-right: 16px; display: inline-block; }
.legend i { display: inline-block; width: 11px; height: 11px; margin-right: 5px; }
.panels { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(420px, 100%), 1fr)); gap: 8px 20px; }
figure { margin: 0; }
figcaption, .name { font-weight: 600; }
svg { display: block; width: 100%; }
svg text { font-size: 12px; text-anchor: middle; fill: currentColor; }
svg circle { fill: currentColor; opacity: .75; }
svg .end { text-anchor: end; }
svg .inside { fill: white; pointer-events: none; }
svg .grid { stroke: var(--faint); }
svg .line { fill: none; stroke-width: 1.5; opacity: .85; }
</style>
<h1>datastage comparison</h1>
)";

std::string html_table(const Comparison& comparison) {
  const auto rows = table_cells(comparison);
  std::string html;
  for (const auto& row : rows) {
    const char* const tag = &row == &rows.front() ? "th" : "td";
    html += "<tr>";
    for (const std::string& cell : row) {
      // The last cell of a short row spans the remaining columns.
      const std::size_t columns = &cell == &row.back() ? rows.front().size() - row.size() + 1 : 1;
      html += fmt::format("<{0} colspan=\"{1}\">{2}</{0}>", tag, columns, html_text(cell));
    }
    html += "</tr>\n";
  }
  return fmt::format("<table>\n{}</table>\n", html);
}

std::string html_section(std::string_view title, std::string_view note, std::string_view chart) {
  return fmt::format("<h2>{}</h2>\n<p class=\"note\">{}</p>\n{}", title, note, chart);
}

}  // namespace

std::string comparison_page(const Comparison& comparison) {
  std::string html = fmt::format("{}<p class=\"note\">{}</p>\n", page_head, html_text(comparison.subject));
  if (comparison.verdict) {
    html += fmt::format("<p class=\"verdict\"><b>Verdict:</b> {}</p>\n", html_text(comparison.verdict->text));
  }
  html += html_table(comparison);

  std::vector<Variant> drawn = comparison.variants;
  std::erase_if(drawn, [](const Variant& variant) { return variant.runs.empty(); });
  if (!drawn.empty()) {
    html += html_section("Rate", "At which every node got its copy. Bars are medians, and dots are runs.",
                         rate_chart(drawn));
    html += html_section("Throughput of each NIC", "Bytes received in the median run, on the average node.",
                         nic_charts(drawn));
    html += html_section("Time of each phase", "In the median run.", phase_chart(drawn));
  }
  return html + "</html>\n";
}

}  // namespace datastage
