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

struct NodeFault {
  NodeId node;
  Blame blame = Blame::job;
  std::string text;
};

/// How a job ended.
struct Outcome {
  Exit status = Exit::ok;
  std::string message;                     ///< Empty unless it failed.
  std::vector<NodeFault> faults;           ///< The first of each blame on each node that is to blame.
  bool is_confined = false;                ///< The job has failed for no other cause than those.
  std::optional<std::string> silent_host;  ///< That of a rank which has died or stopped.

  /// A check that finds a difference has not failed, though its status is not `ok`.
  [[nodiscard]] bool has_failed() const { return !message.empty(); }
};

/// One message for the failures of many ranks. Those that differ only in numbers are grouped by host.
/// The status is the lowest, because a stall is more often the effect of another failure than its cause.
[[nodiscard]] Outcome summarize(std::vector<Failure> failures);

/// Collective over the world, of which some rank has a cause. Every rank gets the summary of all causes.
[[nodiscard]] Outcome agree_on_failure(const Cluster& cluster, const std::optional<FirstFailure::Cause>& own);

}  // namespace datastage
