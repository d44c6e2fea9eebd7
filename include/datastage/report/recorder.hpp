#pragma once

#include "datastage/report/report.hpp"
#include "datastage/stage/stage.hpp"

namespace datastage {

/// Watches one run, for the summary and for --report. Its arguments must outlive the job.
class Recorder {
 public:
  Recorder(Job& job, const Options& options, const Binding& binding, const RunStats& stats);

  /// Collective over the world. Ends the job if the report cannot be written.
  void begin();
  /// Collective over the world. Writes the report, and prints the summary and then `last_line`. A failed job
  /// needs no such call.
  void end(Exit status, const std::string& last_line);

 private:
  [[nodiscard]] NodeReport own_report();
  /// Collective over the world. Rank 0 gets every node's.
  [[nodiscard]] std::vector<NodeReport> gather();
  [[nodiscard]] Report draft() const;
  [[nodiscard]] Report conclude(const Outcome& outcome, bool together);
  void write(const Report& report) const;
  void write_or_warn(const Report& report) const;

  Job& job_;
  const Options& options_;
  const Binding& binding_;
  const RunStats& stats_;
  std::optional<Sampler> sampler_;  ///< On each node's leader.
  bool wants_report_ = false;
  bool wants_summary_ = false;
  bool is_report_a_stream_ = false;  ///< A pipe or a terminal gets one report only.
  std::atomic<bool> is_report_final_ = false;
};

}  // namespace datastage
