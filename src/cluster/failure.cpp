#include "datastage/cluster/failure.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

constexpr std::size_t most_groups_shown = 10;

struct FailureGroup {
  const Failure* first;
  std::vector<std::string> other_hosts;
};

std::string shape_of(const Failure& failure) {
  std::string shape = failure.phase + failure.text;
  std::erase_if(shape, [](char letter) { return letter >= '0' && letter <= '9'; });
  return shape;
}

std::string group_lines(const FailureGroup& group) {
  const Failure& first = *group.first;
  std::string text = fmt::format("datastage: error on {} (rank {}, phase {}): {}", escaped(first.host),
                                 first.rank, first.phase, first.text);
  if (!group.other_hosts.empty()) text += "\n  likewise on " + format_hosts(group.other_hosts);
  return text;
}

}  // namespace

Outcome summarize(std::vector<Failure> failures) {
  std::ranges::stable_sort(failures, {}, &Failure::status);
  std::vector<FailureGroup> groups;
  std::map<std::string, std::size_t> group_of_shape;
  std::vector<std::string> remaining_hosts;
  for (const Failure& failure : failures) {
    const auto [known, is_new] = group_of_shape.emplace(shape_of(failure), group_of_shape.size());
    if (known->second >= most_groups_shown) {
      remaining_hosts.push_back(failure.host);
    } else if (is_new) {
      groups.push_back({&failure});
    } else if (FailureGroup& group = groups[known->second]; failure.host != group.first->host) {
      group.other_hosts.push_back(failure.host);
    }
  }

  Outcome outcome{failures.front().status};
  for (const FailureGroup& group : groups) outcome.message += group_lines(group) + '\n';
  if (!remaining_hosts.empty())
    outcome.message += "datastage: other errors on " + format_hosts(remaining_hosts) + '\n';
  outcome.message.pop_back();
  return outcome;
}

}  // namespace datastage
