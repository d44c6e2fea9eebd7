#pragma once

#include "datastage/engine/engine.hpp"
#include "datastage/report/report.hpp"

namespace datastage {

/// Watches one run, for the summary and for --report. The engine must outlive it.
class Recorder {
 public:
  /// `typed_options` are those of the command line.
  Recorder(Engine& engine, std::vector<std::string> typed_options);

  /// Collective over the world. Ends the job if the report cannot be written.
  void begin();
  /// Collective over the world. Writes the report, and prints the summary and then `last_line`.
  void end(Exit status, const std::string& last_line);
  /// Writes the report if the job has failed before end() was through. It is a Process::ExitHook.
  void before_exit(const Outcome& outcome, bool together);

 private:
  [[nodiscard]] NodeReport own_report();
  /// Collective over the world. Rank 0 gets every node's.
  [[nodiscard]] std::vector<NodeReport> gather();
  [[nodiscard]] Report draft() const;
  [[nodiscard]] Report conclude(const Outcome& outcome, bool together);
  void write(const Report& report) const;
  void write_or_warn(const Report& report) const;

  Engine& engine_;
  const Options& options_;
  const Binding& binding_;
  const RunStats& stats_;
  const std::vector<std::string> typed_options_;
  const std::string date_;
  const std::optional<std::string> job_id_;
  std::optional<Sampler> sampler_;  ///< On each node's leader.
  bool wants_report_ = false;
  bool wants_summary_ = false;
  bool is_report_a_stream_ = false;  ///< A pipe or a terminal gets one report only.
  std::atomic<bool> is_report_final_ = false;
  std::atomic<bool> is_report_due_ = false;  ///< The same on every rank.
};

}  // namespace datastage
