#include "datastage/compare/runner.hpp"

#include <fmt/core.h>

#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

std::vector<std::filesystem::path> report_files(const std::string& directory) {
  return {std::filesystem::directory_iterator{directory}, {}};
}

/// The error in any of the reports. There is none if the launcher failed, or datastage did not get as far as
/// reading its options.
std::optional<std::string> reported_error(const std::string& directory) {
  for (const auto& path : report_files(directory)) {
    try {
      const Report report = read_report(path);
      if (!report.error.empty()) return measurement_of(report).error;
    } catch (const Error&) {
      continue;  // The launcher killed this process while it was writing.
    }
  }
  return std::nullopt;
}

/// With the first line of output that has words, whoever printed it.
std::string status_and_first_line(const CommandResult& result) {
  for (const std::string_view line : split(result.output, "\r\n")) {
    if (line.find_first_not_of("-= ") == std::string_view::npos) continue;
    return fmt::format("exit status {}: {}", result.status, escaped(trimmed(line)));
  }
  return fmt::format("exit status {}", result.status);
}

/// A status that datastage never gives is the launcher's, for a job that broke down.
Exit exit_of_launch(int status) {
  return status <= static_cast<int>(Exit::transport) ? static_cast<Exit>(status) : Exit::transport;
}

}  // namespace

ExperimentRunner::ExperimentRunner(const Experiment& experiment, const std::string& output)
    : experiment_{experiment}, reports_{std::filesystem::absolute(output + ".XXXXXX")} {
  if (mkdtemp(reports_.data()) == nullptr) throw io_error(Exit::usage, "write files at", output);
  token_ = reports_.substr(reports_.rfind('.') + 1);
}

ExperimentRunner::~ExperimentRunner() {
  std::error_code ignored;
  std::filesystem::remove_all(reports_, ignored);
}

void ExperimentRunner::prepare_run() {
  ++run_number_;
  if (experiment_.network_bytes) return;
  const Command operands = Command{run_name(), experiment_.source} + experiment_.before;
  launch(on_node("prepare") + operands, "cannot prepare the nodes: ");
}

Measurement ExperimentRunner::measure(const Variant& variant) {
  const std::string reports = new_report_directory();
  if (variant.per_node) {
    launch(on_node("copy") + Command{run_name(), reports} + datastage(variant, {}), "", reports);
  } else {
    launch(datastage(variant, {"--report=" + reports + "/job"}), "", reports);
  }
  std::vector<Measurement> runs;
  for (const auto& path : report_files(reports)) runs.push_back(measurement_of(read_report(path)));
  std::filesystem::remove_all(reports);
  if (runs.empty()) {
    throw Error{Exit::destination, "no report arrived; --output must lie in a folder that the nodes share"};
  }
  return variant.per_node ? side_by_side(runs) : runs.front();
}

void ExperimentRunner::verify(const Variant& variant) {
  if (experiment_.network_bytes) return;
  const std::string reports = new_report_directory();
  launch(datastage(variant, {"--verify", "--report=" + reports + "/job"}),
         "the copy did not verify: ", reports);
  std::filesystem::remove_all(reports);
}

void ExperimentRunner::clean_up() const {
  if (experiment_.network_bytes || run_number_ == 0) return;
  launch(on_node("remove"), fmt::format("{} may be left on the nodes: ", quote(scratch().path())));
}

Command ExperimentRunner::on_node(const std::string& step) const {
  return {self_, "--on-node=" + step, "--", experiment_.scratch, token_};
}

Command ExperimentRunner::datastage(const Variant& variant, const Command& extra) const {
  const Command command = Command{self_.parent_path() / "datastage", "-q"} + variant.options + extra;
  if (const auto bytes = experiment_.network_bytes) {
    return command + Command{fmt::format("--network-only={}", *bytes)};
  }
  return command + Command{"-r", "-T", "--", experiment_.source, scratch().copy_of(run_name())};
}

std::string ExperimentRunner::new_report_directory() {
  ++report_directories_;
  std::string path = fmt::format("{}/{}", reports_, report_directories_);
  std::filesystem::create_directory(path);
  return path;
}

void ExperimentRunner::launch(const Command& command, const std::string& context,
                              const std::optional<std::string>& reports) const {
  const CommandResult result = run_command(experiment_.launcher + command);
  if (result.status == 0) return;
  const std::optional<std::string> reported = reports ? reported_error(*reports) : std::nullopt;
  const std::string message = context + reported.value_or(status_and_first_line(result));
  throw LaunchFailed{{exit_of_launch(result.status), message}, result.output, reported.has_value()};
}

}  // namespace datastage
