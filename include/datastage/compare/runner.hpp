#pragma once

#include <filesystem>
#include <string>

#include "datastage/compare/experiment.hpp"
#include "datastage/compare/scratch.hpp"
#include "datastage/sys/error.hpp"

namespace datastage {

/// A command that the launcher ran has failed.
struct LaunchFailed : Error {
  LaunchFailed(const Error& error, std::string printed, bool reported)
      : Error{error}, output{std::move(printed)}, has_report{reported} {}

  std::string output;  ///< All that it printed.
  bool has_report;     ///< Whether the message comes from a report of datastage.
};

/// Starts an experiment's commands through its launcher, and reads the reports that they leave. Failures
/// throw LaunchFailed, or Error if the command could not be started or left no report.
class ExperimentRunner {
 public:
  /// Reports pass through a temporary directory beside the path `output`.
  ExperimentRunner(const Experiment& experiment, const std::string& output);
  ExperimentRunner(const ExperimentRunner&) = delete;
  ~ExperimentRunner();

  /// Clears the last run away and makes the caches cold. No variant is to blame if it throws.
  void prepare_run();
  [[nodiscard]] Measurement measure(const Variant& variant);
  void verify(const Variant& variant);
  /// Removes the scratch directory from the nodes.
  void clean_up() const;

 private:
  [[nodiscard]] ScratchDirectory scratch() const { return {experiment_.scratch, token_}; }
  [[nodiscard]] std::string run_name() const { return std::to_string(run_number_); }
  [[nodiscard]] Command on_node(const std::string& step) const;
  [[nodiscard]] Command datastage(const Variant& variant, const Command& extra) const;
  /// Each launch has its own, so that no node sees a cached view of an earlier one.
  [[nodiscard]] std::string new_report_directory();
  /// If `command` fails, the message starts with `context`, and goes on with the error found in `reports`.
  void launch(const Command& command, const std::string& context,
              const std::optional<std::string>& reports = std::nullopt) const;

  const Experiment& experiment_;
  std::filesystem::path self_ = std::filesystem::read_symlink("/proc/self/exe");
  std::string reports_;
  std::string token_;
  std::uint64_t run_number_ = 0;
  std::uint64_t report_directories_ = 0;
};

}  // namespace datastage
