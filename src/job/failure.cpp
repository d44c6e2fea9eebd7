#include "datastage/job/failure.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "datastage/sys/assert.hpp"
#include "datastage/sys/host_lines.hpp"
#include "datastage/sys/pack.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

constexpr std::size_t most_groups_shown = 10;

std::string shape_of(const Failure& failure) {
  return without_digits(std::string{name_of(failure.phase)} + failure.text);
}

/// On rank 0. Takes the packed cause of each rank that has one.
Outcome outcome_of(const Cluster& cluster, const std::vector<std::string>& by_rank) {
  std::vector<Failure> failures;
  std::vector<NodeFault> faults;
  std::set<std::pair<NodeId, Blame>> known_faults;
  bool is_confined = true;
  for (WorldRank rank; rank.index() < by_rank.size(); ++rank) {
    if (by_rank[rank.index()].empty()) continue;
    Failure& failure = failures.emplace_back(Failure{.host = cluster.host_of(rank), .rank = rank});
    Blame blame = Blame::job;
    Unpacker{by_rank[rank.index()]}(failure.status, failure.phase, failure.text, blame);
    const NodeId node = cluster.node_of_rank[rank.index()];
    if (blame == Blame::job) is_confined = false;
    if (blame != Blame::job && known_faults.emplace(node, blame).second)
      faults.push_back({node, blame, failure.text});
  }
  Outcome outcome = summarize(std::move(failures));
  outcome.faults = std::move(faults);
  outcome.is_confined = is_confined;
  return outcome;
}

}  // namespace

Outcome summarize(std::vector<Failure> failures) {
  ensure(!failures.empty(), "a job that fails has a cause");
  std::ranges::stable_sort(failures, {}, &Failure::status);
  HostLines lines{most_groups_shown, "datastage: other errors on "};
  for (const Failure& failure : failures) {
    lines.add(shape_of(failure), failure.host,
              fmt::format("datastage: error on {} (rank {}, phase {}): {}", escaped(failure.host),
                          failure.rank.value(), name_of(failure.phase), failure.text));
  }
  return {failures.front().status, std::string{trimmed(lines.text())}};
}

Outcome agree_on_failure(const Cluster& cluster, const std::optional<FirstFailure::Cause>& own) {
  const std::vector<std::string> by_rank =
      cluster.world.gather(own ? packed(own->status, own->phase, own->text, own->blame) : "");
  std::string bytes;
  if (cluster.world.is_root()) {
    const Outcome outcome = outcome_of(cluster, by_rank);
    pack(bytes, outcome.status, outcome.message, outcome.is_confined);
    for (const NodeFault& fault : outcome.faults) pack(bytes, fault.node, fault.blame, fault.text);
  }
  bytes = cluster.world.broadcast(bytes);
  Outcome agreed;
  Unpacker unpack{bytes};
  unpack(agreed.status, agreed.message, agreed.is_confined);
  while (!unpack.empty()) {
    NodeFault& fault = agreed.faults.emplace_back();
    unpack(fault.node, fault.blame, fault.text);
  }
  return agreed;
}

}  // namespace datastage
