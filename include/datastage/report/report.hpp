#pragma once

#include <compare>
#include <optional>
#include <string>
#include <vector>

#include "datastage/counters/sampler.hpp"
#include "datastage/engine/roster.hpp"
#include "datastage/report/diagnosis.hpp"

// The record of a run. docs/report.md describes each field, under the same name.

namespace datastage {

struct NicReport {
  std::string name;
  std::string fabric;
  int nodes = 0;
  std::optional<std::uint64_t> tx_bytes;
  std::optional<std::uint64_t> rx_bytes;
  Samples samples;
};

struct RankReport {
  std::vector<std::string> nics;
  std::string cpus;
  IdSet numa;
  std::string distance;
  std::vector<std::string> settings;
  std::vector<std::string> kept;
  std::vector<std::string> notes;

  auto operator<=>(const RankReport&) const = default;
};

/// Each rank makes one for itself, and its node's leader merges them.
struct NodeReport {
  std::string host;
  double cpu_seconds = 0;
  std::uint64_t peak_memory_bytes = 0;
  std::uint64_t source_bytes = 0;
  std::uint64_t written_bytes = 0;
  std::uint64_t share_files = 0;
  std::uint64_t share_bytes = 0;
  Waits waits;
  PartRates rates;
  Strain strain;  ///< The file has only what follows from it.
  std::vector<NicReport> nics;
  std::vector<RankReport> ranks;  ///< The file has them under `bindings`, once for all nodes that are alike.
};

struct BindingReport {
  std::string hosts;
  std::vector<RankReport> ranks;
};

struct Report {
  std::string format = "datastage-report";
  int version = 1;
  std::string action;
  std::vector<std::string> sources;
  std::string destination;
  std::vector<std::string> options;
  std::string date;
  std::optional<std::string> job_id;
  std::string backend;
  std::optional<int> exit;
  std::string error;
  std::vector<FailedHost> failed_hosts;
  bool complete = false;
  int node_count = 0;
  int lanes = 0;
  std::uint64_t files = 0;
  std::uint64_t bytes = 0;
  std::uint64_t moved_bytes = 0;
  double seconds = 0;
  double cpu_seconds = 0;
  std::vector<Phase> phases;
  std::string bottleneck;
  std::string slowest_node;
  std::vector<SlowNode> slow_nodes;
  std::string advice;
  std::vector<NicReport> nics;
  std::vector<BindingReport> bindings;
  std::vector<NodeReport> nodes;

  /// How long the phase took in which data moved, if the run got that far.
  [[nodiscard]] std::optional<double> move_seconds() const;
};

/// One node's report, from those of its ranks. The first is the leader's, which has the NICs.
[[nodiscard]] NodeReport merge_ranks(const std::vector<NodeReport>& ranks);

/// Fills in all that follows from the nodes' reports and from the rest of `report`.
void add_nodes(Report& report, std::vector<NodeReport> nodes);

[[nodiscard]] std::string report_json(const Report& report);
/// Reads a file that holds a report_json(). Throws Error with Exit::usage.
[[nodiscard]] Report read_report(const std::string& path);

/// For passing between ranks.
[[nodiscard]] std::string encode_node_report(const NodeReport& node);
[[nodiscard]] NodeReport decode_node_report(std::string_view bytes);

}  // namespace datastage
