#include "datastage/compare/experiment.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "datastage/compare/runner.hpp"
#include "datastage/sys/figures.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

void skip_variant(Variant& variant, std::string reason) {
  variant.state = VariantState::skipped;
  variant.reason = std::move(reason);
}

/// Prints the failure with all that the command said, and keeps the first one's status.
void note_failure(ExperimentResult& result, const Error& error, std::string_view context = "") {
  if (interruption() != 0) return;
  if (const auto* launch = dynamic_cast<const LaunchFailed*>(&error)) say(trimmed(launch->output));
  say(fmt::format("datastage-compare: {}{}", context, error.what()));
  if (result.status == 0) result.status = static_cast<int>(error.status());
}

/// Empty if the run was interrupted, or datastage refused the variant.
std::optional<Measurement> measure_or_skip(ExperimentRunner& runner, Variant& variant) {
  try {
    return runner.measure(variant);
  } catch (const Error& error) {
    if (interruption() != 0) return std::nullopt;
    const bool refused = error.status() == Exit::usage && variant.runs.empty();
    if (!refused) throw;
    // With no report, only the command's own output can say why.
    const auto* launch = dynamic_cast<const LaunchFailed*>(&error);
    if (launch != nullptr && !launch->has_report) say(trimmed(launch->output));
    skip_variant(variant, error.what());
    return std::nullopt;
  }
}

void run_variant_once(ExperimentRunner& runner, Variant& variant, ExperimentResult& result) {
  const std::string context = fmt::format("{}, run {}: ", escaped(variant.name), variant.runs.size() + 1);
  try {
    const std::optional<Measurement> run = measure_or_skip(runner, variant);
    if (!run || interruption() != 0) return;
    runner.verify(variant);
    if (interruption() != 0) return;
    variant.runs.push_back(*run);
    say(context + decimal_units(run->rate(), "/s"));
  } catch (const Error& error) {
    if (interruption() != 0) return;
    variant.state = VariantState::failed;
    variant.reason = error.what();
    variant.runs.clear();
    note_failure(result, error, context);
  }
}

void run_laps(ExperimentRunner& runner, std::uint64_t laps, ExperimentResult& result) {
  std::vector<Variant>& variants = result.comparison.variants;
  for (std::uint64_t lap = 0; lap < laps; ++lap) {
    // Each lap starts one variant later, so that none always meets the coldest servers.
    for (std::size_t offset = 0; offset < variants.size() && interruption() == 0; ++offset) {
      if (result.status == static_cast<int>(Exit::source)) return;  // No variant could do better.
      Variant& variant = variants[(lap + offset) % variants.size()];
      if (variant.state != VariantState::measured) continue;
      runner.prepare_run();
      if (interruption() == 0) run_variant_once(runner, variant, result);
    }
  }
}

std::string experiment_subject(const Experiment& experiment, const std::vector<Variant>& variants) {
  std::string what = experiment.network_bytes ? "Network only" : escaped(experiment.source);
  const auto measured = std::ranges::find_if(variants, &Variant::has_figures);
  if (measured == variants.end()) return what;
  const Measurement& run = measured->runs.front();
  return fmt::format("{}: {} to {}, {} of each variant", what, format_size(run.bytes),
                     counted(run.nodes, "node"), counted(measured->runs.size(), "run"));
}

}  // namespace

ExperimentResult run_experiment(const Experiment& experiment, const std::string& output) {
  ExperimentResult result{.comparison = {.variants = experiment.variants}};
  std::vector<Variant>& variants = result.comparison.variants;
  for (Variant& variant : variants) {
    if (variant.per_node && experiment.network_bytes) skip_variant(variant, "it sends nothing between nodes");
  }

  ExperimentRunner runner{experiment, output};
  const auto attempt = [&](const auto& action) {
    try {
      action();
    } catch (const LaunchFailed& error) {
      note_failure(result, error);
    }
  };
  attempt([&] { run_laps(runner, experiment.runs, result); });
  attempt([&] { runner.clean_up(); });

  for (Variant& variant : variants) {
    if (variant.state == VariantState::measured && variant.runs.empty()) {
      skip_variant(variant, "the comparison ended early");
    }
  }
  if (result.status == 0 && std::ranges::none_of(variants, &Variant::has_figures)) {
    result.status = static_cast<int>(Exit::usage);
  }
  if (interruption() != 0) result.status = 128 + interruption();
  result.comparison.subject = experiment_subject(experiment, variants);
  result.comparison.findings = findings_about(variants);
  result.comparison.verdict = judge(variants);
  return result;
}

}  // namespace datastage
