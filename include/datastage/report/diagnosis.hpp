#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "datastage/engine/pipeline_stats.hpp"

// Finds what limited a run, and which nodes were slow in what. Pure.

namespace datastage {

/// How fast the parts of a node were while they had work, in bytes a second. Empty where not measured.
struct PartRates {
  std::optional<double> storage;
  std::optional<double> nic;
  std::optional<double> disk;
  std::optional<double> cpu;
};

/// A part of a node that can be slow.
struct NodePart {
  std::string_view cause;  ///< As the report has it.
  std::string_view noun;
  std::optional<double> PartRates::*rate;
  std::string_view bottleneck;  ///< If it is slow on one node. Empty if the other nodes take its work over.
  std::string_view advice;
};

/// A slow part can make those after it look slow too.
[[nodiscard]] std::span<const NodePart> node_parts();
/// Null if there is none of that name.
[[nodiscard]] const NodePart* find_node_part(std::string_view cause);

/// What shows whether the rate of a part has mattered.
struct Strain {
  double source_block_rate = 0;
  double seconds = 0;  ///< For which data moved.
  // For how long each part kept the node waiting:
  double source_seconds = 0;
  double disk_seconds = 0;
  double off_cpu_seconds = 0;
  bool may_nic_limit = false;
};

/// What one rank has measured, or all ranks of a node together.
struct Vitals : Strain {
  PartRates rates;
};

/// `publish_seconds` is what the rank took to sync and rename, and `hash_rate` what its CPU does at best.
[[nodiscard]] Vitals vitals_of(const PipelineStats& stats, double publish_seconds, double hash_rate);
[[nodiscard]] Vitals merge_vitals(const std::vector<Vitals>& ranks);

struct SlowNode {
  std::string host;
  std::string cause;
  double slowdown = 0;  ///< The typical rate over its own.
  double rate = 0;
  double typical_rate = 0;
};

struct HostVitals {
  std::string host;
  Vitals vitals;
  Waits waits;
};

/// The nodes in which a part was much slower than is typical, and was busy enough for that to matter. Those
/// that held the run up most come first.
[[nodiscard]] std::vector<SlowNode> find_slow_nodes(const std::vector<HostVitals>& nodes);

/// The longest phase, or for the phase "move" what limited that.
[[nodiscard]] std::string find_bottleneck(const std::vector<Phase>& phases,
                                          const std::vector<HostVitals>& nodes,
                                          const std::vector<SlowNode>& slow_nodes);

}  // namespace datastage
