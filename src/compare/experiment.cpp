#include "datastage/compare/experiment.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "datastage/compare/json.hpp"
#include "datastage/compare/scratch.hpp"
#include "datastage/compare/table.hpp"
#include "datastage/sys/error.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// The rest of the first line that has `marker`, warnings aside.
std::optional<std::string> text_after(std::string_view output, std::string_view marker) {
  for (const std::string_view line : split(output, "\r\n")) {
    const std::size_t at = line.find(marker);
    if (at == std::string_view::npos || line.find("warning: ") != std::string_view::npos) continue;
    return std::string{line.substr(at + marker.size())};
  }
  return std::nullopt;
}

/// In a line: our own first error, or else the launcher's first words.
std::string why_it_failed(const CommandResult& result) {
  if (const auto ours = text_after(result.output, "datastage: ")) {
    const bool continues = result.output.find(*ours + "\n  likewise on ") != std::string::npos;
    return *ours +
           (continues ? "; likewise on " + text_after(result.output, "  likewise on ").value_or("") : "");
  }
  if (const auto ours = text_after(result.output, "datastage-compare: ")) return *ours;
  for (const std::string_view line : split(result.output, "\r\n")) {
    if (line.find_first_not_of("-= ") == std::string_view::npos) continue;
    return fmt::format("exit status {}: {}", result.status, escaped(trimmed(line)));
  }
  return fmt::format("exit status {}", result.status);
}

/// A command that the launcher ran has failed.
struct LaunchFailed : Error {
  LaunchFailed(std::string_view doing, const CommandResult& result)
      : Error{result.status <= static_cast<int>(Exit::transport) ? static_cast<Exit>(result.status)
                                                                 : Exit::transport,
              std::string{doing} + why_it_failed(result)},
        output{result.output} {}
  std::string output;
};

class Conductor {
 public:
  Conductor(const Experiment& experiment, const std::string& output)
      : experiment_{experiment}, reports_{std::filesystem::absolute(output + ".XXXXXX")} {
    if (mkdtemp(reports_.data()) == nullptr) throw io_error(Exit::usage, "write files at", output);
    token_ = reports_.substr(reports_.rfind('.') + 1);
  }
  Conductor(const Conductor&) = delete;
  ~Conductor() {
    std::error_code ignored;
    std::filesystem::remove_all(reports_, ignored);
  }

  /// Clears the last run away and makes the caches cold. No variant is to blame if it throws.
  void prepare() {
    run_ = std::to_string(++runs_);
    std::filesystem::create_directory(run_reports());
    if (experiment_.network_bytes) return;
    launch(on_node("prepare") + Command{run_, experiment_.source} + experiment_.before,
           "cannot prepare the nodes: ");
  }

  [[nodiscard]] Measurement measure(const Variant& variant) const {
    if (variant.per_node) {
      launch(on_node("copy") + Command{run_, run_reports()} + datastage(variant, {}));
    } else {
      launch(datastage(variant, {"--report=" + run_reports() + "/job"}));
    }
    std::vector<Measurement> reports;
    for (const auto& file : std::filesystem::directory_iterator{run_reports()}) {
      reports.push_back(read_report(file.path()));
    }
    std::filesystem::remove_all(run_reports());
    if (reports.empty()) {
      throw Error{Exit::destination, "no report arrived; --output must lie in a folder that the nodes share"};
    }
    return variant.per_node ? side_by_side(reports) : reports.front();
  }

  void verify(const Variant& variant) const {
    if (!experiment_.network_bytes) launch(datastage(variant, {"--verify"}), "the copy did not verify: ");
  }

  void clean_up() const {
    if (experiment_.network_bytes || runs_ == 0) return;
    launch(on_node("remove"), fmt::format("{} may be left on the nodes: ", quote(scratch().path())));
  }

 private:
  [[nodiscard]] ScratchFolder scratch() const { return {experiment_.scratch, token_}; }
  [[nodiscard]] std::string run_reports() const { return reports_ + "/" + run_; }

  [[nodiscard]] Command on_node(const std::string& step) const {
    return {self_, "--on-node=" + step, "--", experiment_.scratch, token_};
  }

  [[nodiscard]] Command datastage(const Variant& variant, const Command& extra) const {
    const Command job = experiment_.network_bytes
                            ? Command{fmt::format("--network-only={}", *experiment_.network_bytes)}
                            : Command{"-r", "-T", "--", experiment_.source, scratch().copy_of(run_)};
    return Command{self_.parent_path() / "datastage", "-q"} + variant.options + extra + job;
  }

  void launch(const Command& command, std::string_view doing = "") const {
    const CommandResult result = run_command(experiment_.launcher + command);
    if (result.status != 0) throw LaunchFailed{doing, result};
  }

  const Experiment& experiment_;
  std::filesystem::path self_ = std::filesystem::read_symlink("/proc/self/exe");
  std::string reports_;
  std::string token_;
  std::uint64_t runs_ = 0;
  std::string run_;
};

/// Prints the failure with all that the command said, and keeps the first one's status.
void note_failure(ExperimentResult& findings, const Error& error, std::string_view context = "") {
  if (interruption() != 0) return;
  if (const auto* launch = dynamic_cast<const LaunchFailed*>(&error)) say(trimmed(launch->output));
  say(fmt::format("datastage-compare: {}{}", context, error.what()));
  if (findings.status == 0) findings.status = static_cast<int>(error.status());
}

void run_variant_once(const Conductor& conductor, Variant& variant, ExperimentResult& findings) {
  const std::string context = fmt::format("{}, run {}: ", escaped(variant.name), variant.runs.size() + 1);
  std::optional<Measurement> run;
  try {
    run = conductor.measure(variant);
    if (interruption() != 0) return;
    conductor.verify(variant);
    if (interruption() != 0) return;
    variant.runs.push_back(*run);
    say(context + decimal_units(run->rate(), "/s"));
  } catch (const Error& error) {
    if (interruption() != 0) return;
    const bool refused = error.status() == Exit::usage && !run && variant.runs.empty();
    variant.state = refused ? VariantState::skipped : VariantState::failed;
    variant.reason = error.what();
    variant.runs.clear();
    if (!refused) note_failure(findings, error, context);
  }
}

void run_laps(Conductor& conductor, std::uint64_t laps, ExperimentResult& findings) {
  std::vector<Variant>& variants = findings.comparison.variants;
  for (std::uint64_t lap = 0; lap < laps; ++lap) {
    // Each lap starts one variant later, so that none always meets the coldest servers.
    for (std::size_t turn = 0; turn < variants.size() && interruption() == 0; ++turn) {
      if (findings.status == static_cast<int>(Exit::source)) return;  // No variant could do better.
      Variant& variant = variants[(lap + turn) % variants.size()];
      if (variant.state != VariantState::measured) continue;
      conductor.prepare();
      if (interruption() == 0) run_variant_once(conductor, variant, findings);
    }
  }
}

std::string experiment_subject(const Experiment& experiment, const std::vector<Variant>& variants) {
  std::string what = experiment.network_bytes ? "Network only" : escaped(experiment.source);
  const auto measured = std::ranges::find_if(variants, &Variant::has_figures);
  if (measured == variants.end()) return what;
  const Measurement& run = measured->runs.front();
  const auto counted = [](std::uint64_t count, std::string_view noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
  };
  return fmt::format("{}: {} to {}, {} of each variant", what, format_size(run.bytes),
                     counted(run.nodes, "node"), counted(measured->runs.size(), "run"));
}

}  // namespace

ExperimentResult conduct(const Experiment& experiment, const std::string& output) {
  ExperimentResult findings{.comparison = {.variants = experiment.variants}};
  std::vector<Variant>& variants = findings.comparison.variants;
  const auto skip = [](Variant& variant, const char* reason) {
    variant.state = VariantState::skipped;
    variant.reason = reason;
  };
  for (Variant& variant : variants) {
    if (variant.per_node && experiment.network_bytes) skip(variant, "it sends nothing between nodes");
  }

  Conductor conductor{experiment, output};
  const auto attempt = [&](const auto& action) {
    try {
      action();
    } catch (const LaunchFailed& error) {
      note_failure(findings, error);
    }
  };
  attempt([&] { run_laps(conductor, experiment.runs, findings); });
  attempt([&] { conductor.clean_up(); });

  for (Variant& variant : variants) {
    if (variant.state == VariantState::measured && variant.runs.empty()) {
      skip(variant, "the comparison ended early");
    }
  }
  if (findings.status == 0 && std::ranges::none_of(variants, &Variant::has_figures)) {
    findings.status = static_cast<int>(Exit::usage);
  }
  if (interruption() != 0) findings.status = 128 + interruption();
  findings.comparison.subject = experiment_subject(experiment, variants);
  findings.comparison.verdict = judge(variants);
  return findings;
}

}  // namespace datastage
