#pragma once

#include <optional>
#include <string>
#include <vector>

#include "datastage/counters/sampler.hpp"
#include "datastage/model/timing.hpp"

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
  bool operator==(const RankReport&) const = default;
};

struct NodeReport {
  std::string host;
  double cpu_seconds = 0;
  std::uint64_t peak_memory_bytes = 0;
  std::uint64_t source_bytes = 0;
  std::uint64_t written_bytes = 0;
  Waits waits;
  std::vector<NicReport> nics;
};

struct BindingReport {
  std::string hosts;
  std::vector<RankReport> ranks;
};

struct Report {
  std::string format = "datastage-report";
  int version = 1;
  std::string action;
  std::string backend;
  std::optional<int> exit;
  std::string error;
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
  std::vector<NicReport> nics;
  std::vector<BindingReport> bindings;
  std::vector<NodeReport> nodes;
};

/// What a rank tells its node's leader, and a leader tells rank 0.
struct Testimony {
  NodeReport node;
  std::vector<RankReport> ranks;
};

/// One node's, from those of its ranks.
[[nodiscard]] Testimony merge_ranks(const std::vector<Testimony>& ranks);

/// Fills in all that follows from the nodes' testimonies and from `report.phases`.
void add_nodes(Report& report, std::vector<Testimony> nodes);

/// Bytes and rate per NIC, the bottleneck and the user's own settings, as lines for a terminal.
[[nodiscard]] std::string summary_text(const Report& report);

[[nodiscard]] std::string report_json(const Report& report);
[[nodiscard]] std::string encode_testimony(const Testimony& testimony);
[[nodiscard]] Testimony decode_testimony(std::string_view bytes);

}  // namespace datastage
