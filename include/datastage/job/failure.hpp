#pragma once

#include <optional>
#include <string>
#include <vector>

#include "datastage/comm/cluster.hpp"
#include "datastage/job/first_failure.hpp"

namespace datastage {

struct Failure {
  Exit status = Exit::transport;
  std::string host;
  WorldRank rank;
  PhaseId phase = PhaseId::start;
  std::string text;
};

/// How a job ended.
struct Outcome {
  Exit status = Exit::ok;
  std::string message;  ///< Empty unless it failed.
};

/// One message for the failures of many ranks. Those that differ only in numbers are grouped by host.
/// The status is the lowest, because a stall is more often the effect of another failure than its cause.
[[nodiscard]] Outcome summarize(std::vector<Failure> failures);

/// Collective over the world, of which some rank has a cause. Every rank gets the summary of all causes.
[[nodiscard]] Outcome agree_on_failure(const Cluster& cluster, const std::optional<FirstFailure::Cause>& own);

}  // namespace datastage
