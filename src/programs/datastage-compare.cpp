#include <fmt/core.h>

#include <filesystem>

#include "datastage/compare/json.hpp"
#include "datastage/compare/options.hpp"
#include "datastage/compare/page.hpp"
#include "datastage/compare/table.hpp"
#include "datastage/sys/file.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

void save_result(const std::string& path, std::string_view text) {
  save(path, text, Exit::destination);
  say("Wrote " + escaped(path));
}

/// People type the name of either file for the prefix, too.
std::string output_prefix(const Arguments& arguments, const std::string& otherwise) {
  std::filesystem::path prefix = arguments.text("output").value_or(otherwise);
  if (prefix.extension() == ".json" || prefix.extension() == ".html") return prefix.replace_extension();
  if (prefix.empty() || std::filesystem::is_directory(prefix)) return prefix / "datastage-compare";
  return prefix;
}

int draw_reports(const Arguments& arguments) {
  const auto& paths = arguments.operands();
  if (paths.empty()) throw Error{Exit::usage, "--draw needs a file that datastage --report wrote"};
  Comparison comparison{.subject = "Drawn from reports"};
  for (const std::string& path : paths) {
    const Measurement run = measurement_of(read_report(path));
    comparison.variants.push_back({.name = path,
                                   .state = run.error.empty() ? VariantState::measured : VariantState::failed,
                                   .reason = run.error,
                                   .runs = {run}});
  }
  fmt::print("{}", table_text(comparison));
  save_result(output_prefix(arguments, paths.front()) + ".html", reports_page(comparison));
  return 0;
}

int compare_variants(const Arguments& arguments) {
  const Experiment experiment = experiment_from(arguments);
  const std::string prefix = output_prefix(arguments, "");
  catch_interruptions();
  const ExperimentResult result = run_experiment(experiment, prefix);
  fmt::print("{}", table_text(result.comparison));
  std::fflush(stdout);
  save_result(prefix + ".json", comparison_json(result.comparison));
  save_result(prefix + ".html", comparison_page(result.comparison));
  return result.status;
}

}  // namespace
}  // namespace datastage

int main(int argc, char** argv) try {
  using namespace datastage;
  const Arguments arguments{compare_program(), {argv, argv + argc}};
  if (const auto& answer = arguments.answer()) {
    fmt::print("{}", *answer);
    return 0;
  }
  if (const auto step = arguments.text("on-node")) return run_node_step(*step, arguments.operands());
  return arguments.has("draw") ? draw_reports(arguments) : compare_variants(arguments);
} catch (const std::exception& error) {
  return datastage::report_fatal("datastage-compare", error);
}
