#include "datastage/job/failure.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "datastage/sys/assert.hpp"
#include "datastage/sys/host_lines.hpp"
#include "datastage/sys/pack.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

constexpr std::size_t most_groups_shown = 10;

std::string shape_of(const Failure& failure) {
  std::string shape = std::string{name_of(failure.phase)} + failure.text;
  std::erase_if(shape, [](char letter) { return letter >= '0' && letter <= '9'; });
  return shape;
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
      cluster.world.gather(own ? packed(own->status, own->phase, own->text) : "");
  std::vector<Failure> failures;
  for (WorldRank rank; rank.index() < by_rank.size(); ++rank) {
    if (by_rank[rank.index()].empty()) continue;
    Failure& failure = failures.emplace_back(Failure{.host = cluster.host_of(rank), .rank = rank});
    Unpacker{by_rank[rank.index()]}(failure.status, failure.phase, failure.text);
  }
  Outcome outcome = cluster.world.is_root() ? summarize(std::move(failures)) : Outcome{};
  const std::string agreed = cluster.world.broadcast(packed(outcome.status, outcome.message));
  Unpacker{agreed}(outcome.status, outcome.message);
  return outcome;
}

}  // namespace datastage
