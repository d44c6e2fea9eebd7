#pragma once

#include <optional>
#include <string>
#include <vector>

#include "datastage/counters/port_counter.hpp"
#include "datastage/model/ids.hpp"
#include "datastage/sys/error.hpp"
#include "datastage/topology/bind_self.hpp"

// What --check-binding concludes from its measurements. Pure.

namespace datastage {

/// What one rank saw. Lists of NICs are separated by commas.
struct RankCheck {
  std::string host;
  NodeId node;
  WorldRank rank;
  LaneId lane;
  std::string planned;
  std::string good;     ///< The node's NICs that a job should keep busy.
  std::string moved;    ///< Those whose counters moved while this lane ran alone.
  std::string unread;   ///< Those whose counters are unavailable, if one of them may have had the traffic.
  std::string suspect;  ///< The likely cause, should the traffic have gone astray.
  std::string apart;    ///< How far the NICs that moved are from the planned ones.
  Distance from_cpus = Distance::unknown;
  // In bytes a second:
  double alone_rate = 0;
  double together_rate = 0;
  double best_rate = 0;  ///< With any peers, so that a slow link does not taint its neighbours.
};

struct PortTraffic {
  Port port;
  std::optional<PortBytes> bytes;
};

/// The findings about NICs, from what the node's ports carried while this rank received `expected_bytes`.
[[nodiscard]] RankCheck trace_traffic(const Binding& binding, const std::vector<PortTraffic>& ports,
                                      std::uint64_t expected_bytes);

/// Indexes of the ranks whose best rate is under half of what is usual.
[[nodiscard]] std::vector<std::size_t> slow_ranks(const std::vector<RankCheck>& checks);

struct BindingVerdict {
  Exit status = Exit::ok;  ///< `differs` for a fault, and `usage` if there is no telling.
  std::string text;        ///< Ends in a line that starts with PASS, FAIL or INCONCLUSIVE.
};

[[nodiscard]] BindingVerdict judge_binding(const std::vector<RankCheck>& checks);

}  // namespace datastage
