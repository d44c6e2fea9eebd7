#include "datastage/compare/page.hpp"

#include <fmt/core.h>

#include "datastage/compare/charts.hpp"
#include "datastage/compare/node_charts.hpp"
#include "datastage/compare/svg.hpp"
#include "datastage/compare/table.hpp"
#include "datastage/report/wording.hpp"
#include "datastage/sys/figures.hpp"
#include "datastage/sys/table.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

constexpr std::size_t most_hosts_described = 5;
constexpr std::size_t most_sources_shown = 4;

constexpr std::string_view page_head = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root { color-scheme: light dark; --faint: #8884; }
body { font: 14px/1.45 system-ui, sans-serif; max-width: 1100px; margin: 24px auto; padding: 0 20px; }
h1 { font-size: 22px; margin: 0; }
h2 { font-size: 16px; margin: 26px 0 0; }
p { margin: 4px 0; overflow-wrap: anywhere; }
.note { opacity: .7; }
.verdict { margin: 14px 0; padding: 10px 14px; border-left: 4px solid #0072b2; background: #0072b218; }
.verdict.bad { border-color: #d55e00; background: #d55e0018; }
.lead { font-size: 17px; font-weight: 600; }
code { font-size: 13px; }
table { border-collapse: collapse; width: 100%; margin-top: 12px; font-variant-numeric: tabular-nums; }
th, td { padding: 5px 10px; border-bottom: 1px solid var(--faint); text-align: right; white-space: nowrap; }
tr > :first-child { text-align: left; padding-left: 0; }
tr > :last-child { text-align: left; white-space: normal; }
.legend span { margin-right: 16px; display: inline-block; }
.legend i { display: inline-block; width: 11px; height: 11px; margin-right: 5px; }
.panels { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(420px, 100%), 1fr)); gap: 8px 20px; }
figure { margin: 0; }
figcaption, .name { font-weight: 600; }
.part::first-letter { text-transform: uppercase; }
.part .note { font-weight: 400; margin-left: 6px; }
svg { display: block; width: 100%; }
svg text { font-size: 12px; text-anchor: middle; fill: currentColor; }
svg circle { fill: currentColor; opacity: .75; }
svg .node { fill: #2b8fce; }
svg .slow { fill: #d55e00; opacity: 1; font-weight: 700; }
svg .median { stroke: currentColor; stroke-dasharray: 4 4; opacity: .5; }
svg .end { text-anchor: end; }
svg .inside { fill: white; pointer-events: none; }
svg .grid { stroke: var(--faint); }
svg .line { fill: none; stroke-width: 1.5; opacity: .85; }
</style>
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

std::string paragraph(std::string_view text, std::string_view style = "") {
  return text.empty() ? "" : fmt::format("<p class=\"{}\">{}</p>\n", style, html_text(text));
}

/// A paragraph for each of the first few, and one with the hosts of the rest.
std::string host_paragraphs(const auto& items, const auto& describe, std::string_view before_rest) {
  std::string html;
  std::vector<std::string> rest;
  for (std::size_t at = 0; at < items.size(); ++at) {
    if (at < most_hosts_described) html += paragraph(describe(items[at]));
    if (at >= most_hosts_described) rest.push_back(items[at].host);
  }
  return rest.empty() ? html : html + paragraph(fmt::format("{} {}", before_rest, format_hosts(rest)));
}

std::string diagnosis_box(const Variant& variant, bool is_one_of_several) {
  const Report& report = *variant.typical_run().report;
  const std::string name = is_one_of_several ? escaped(variant.name) + ": " : "";
  const bool has_failed = variant.state == VariantState::failed;
  std::string html = paragraph(name + (has_failed ? "The run failed." : bottleneck_text(report)), "lead");
  html += paragraph(variant.reason);
  const auto failure_text = [](const FailedHost& it) { return it.host + " dropped out: " + it.reason; };
  html += host_paragraphs(report.failed_hosts, failure_text, "Also dropped out:");
  html += host_paragraphs(report.slow_nodes, slow_node_text, "Also slow:");
  const bool is_bad = has_failed || !report.slow_nodes.empty() || !report.failed_hosts.empty();
  if (!is_bad && !node_charts(report).empty()) html += paragraph("No node stands out from the others.");
  html += paragraph(report.advice, "note");
  return fmt::format("<div class=\"verdict{}\">{}</div>\n", is_bad ? " bad" : "", html);
}

std::string run_facts(const Report& report) {
  std::vector<std::string> words = report.options;
  for (std::size_t at = 0; at < std::min(report.sources.size(), most_sources_shown); ++at)
    words.push_back(report.sources[at]);
  if (report.sources.size() > most_sources_shown) words.emplace_back("...");
  words.push_back(report.destination);
  std::vector<std::string> facts{
      fmt::format("{} in {} to {}, in {:.1f} s", decimal_units(static_cast<double>(report.bytes)),
                  counted(report.files, "file"), counted(report.node_count, "node"), report.seconds)};
  if (!report.date.empty()) facts.push_back(report.date);
  if (report.job_id) facts.push_back("job " + *report.job_id);
  return fmt::format("<p class=\"note\">{}<br><code>datastage {}</code></p>\n",
                     html_text(format_list(facts, " · ")), html_text(format_list(words, " ")));
}

/// Of the first variant, and of any other in which a node stands out.
std::string node_sections(const std::vector<Variant>& drawn) {
  std::string html;
  for (const Variant& variant : drawn) {
    const Report& report = *variant.typical_run().report;
    const std::string charts = html.empty() || !report.slow_nodes.empty() ? node_charts(report) : "";
    if (charts.empty()) continue;
    const std::string name = drawn.size() > 1 ? ": " + html_text(escaped(variant.name)) : "";
    html += html_section("The nodes side by side" + name,
                         "Each dot is a node, and shows how fast that part was while it had work. For the "
                         "CPU, that is the rate at which it could compute checksums.",
                         charts);
  }
  return html;
}

std::string run_charts(const std::vector<Variant>& drawn, bool are_medians) {
  const std::string_view run = are_medians ? "the median run" : "the run";
  return html_section("Throughput of each NIC",
                      fmt::format("Bytes received in {}, on the average node.", run), nic_charts(drawn)) +
         html_section("Time of each phase",
                      fmt::format("In {}, walk lists the source, survey checks what the nodes have, move "
                                  "copies the data, and publish puts it in place.",
                                  run),
                      phase_chart(drawn));
}

std::string html_page(std::string_view title, std::string_view body) {
  return fmt::format("{0}<title>{1}</title>\n<h1>{1}</h1>\n{2}</html>\n", page_head, title, body);
}

}  // namespace

std::string comparison_page(const Comparison& comparison) {
  std::string verdict;
  for (const std::string& finding : comparison.findings) verdict += paragraph(finding, "lead");
  if (comparison.verdict) verdict += paragraph("Verdict: " + comparison.verdict->text);
  std::string html = paragraph(comparison.subject, "note");
  html += fmt::format("<div class=\"verdict\">{}</div>\n{}", verdict, html_table(comparison));

  std::vector<Variant> drawn = comparison.variants;
  std::erase_if(drawn, [](const Variant& variant) { return variant.runs.empty(); });
  if (!drawn.empty()) {
    html += html_section("Rate", "At which every node got its copy. Bars are medians, and dots are runs.",
                         rate_chart(drawn));
    std::string boxes;
    for (const Variant& variant : drawn) boxes += diagnosis_box(variant, true);
    html += html_section("Bottlenecks", "In the median run.", boxes);
    html += node_sections(drawn) + run_charts(drawn, true);
  }
  return html_page("datastage comparison", html);
}

std::string reports_page(const Comparison& reports) {
  const std::vector<Variant>& drawn = reports.variants;
  const bool are_several = drawn.size() > 1;
  std::string html;
  for (const Variant& variant : drawn)
    html += diagnosis_box(variant, are_several) + run_facts(*variant.typical_run().report);
  html += node_sections(drawn) + run_charts(drawn, false);
  html += html_section("Totals", "The rate is that at which every node got its copy.", html_table(reports));
  if (are_several) html += rate_chart(drawn);
  return html_page(are_several ? "datastage runs" : "datastage run", html);
}

}  // namespace datastage
