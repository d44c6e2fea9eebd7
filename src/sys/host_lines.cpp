#include "datastage/sys/host_lines.hpp"

#include "datastage/sys/text.hpp"

namespace datastage {

void HostLines::add(const std::string& sort, const std::string& host, std::string line) {
  const auto [known, is_new] = group_of_sort_.emplace(sort, group_of_sort_.size());
  if (known->second >= most_shown_) {
    remaining_hosts_.push_back(host);
  } else if (is_new) {
    groups_.push_back({host, std::move(line)});
  } else if (Group& group = groups_[known->second]; host != group.host) {
    group.other_hosts.push_back(host);
  }
}

std::string HostLines::text() const {
  std::string text;
  for (const Group& group : groups_) {
    text += group.line + '\n';
    if (!group.other_hosts.empty()) text += "  likewise on " + format_hosts(group.other_hosts) + '\n';
  }
  return remaining_hosts_.empty() ? text : text + overflow_ + format_hosts(remaining_hosts_) + '\n';
}

}  // namespace datastage
