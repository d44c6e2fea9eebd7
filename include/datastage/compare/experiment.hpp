#pragma once

#include "datastage/compare/results.hpp"
#include "datastage/sys/process.hpp"

namespace datastage {

/// What to compare, and how.
struct Experiment {
  Command launcher;
  Command before;                              ///< For each node, before each run. May be empty.
  std::optional<std::uint64_t> network_bytes;  ///< In place of a source and a scratch directory.
  std::string source;
  std::string scratch;
  std::uint64_t runs = 0;
  std::vector<Variant> variants;
};

struct ExperimentResult {
  Comparison comparison;
  int status = 0;  ///< To exit with.
};

/// Runs the variants in turn, over and over, until each has its runs, has failed or has been skipped, or
/// until interruption(). Reports pass through a temporary directory beside the path `output`.
[[nodiscard]] ExperimentResult run_experiment(const Experiment& experiment, const std::string& output);

/// What run_experiment() has each rank do, through `datastage-compare --on-node STEP`. Returns the exit
/// status.
[[nodiscard]] int run_node_step(std::string_view step, const std::vector<std::string>& operands);

}  // namespace datastage
