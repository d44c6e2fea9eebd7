#include "datastage/sys/host_lines.hpp"

#include "datastage/sys/text.hpp"

namespace datastage {

void HostLines::add(const std::string& kind, const std::string& host, std::string line) {
  const bool is_new = kinds_.add(kind, host);
  if (is_new && shown_lines_.size() < most_shown_) shown_lines_.push_back(std::move(line));
}

std::string HostLines::text() const {
  const auto& groups = kinds_.groups();
  std::string text;
  for (std::size_t group = 0; group < shown_lines_.size(); ++group) {
    text += shown_lines_[group] + '\n';
    std::vector<std::string> others = groups[group].hosts;
    std::erase(others, groups[group].hosts.front());
    if (!others.empty()) text += "  likewise on " + format_hosts(others) + '\n';
  }
  std::vector<std::string> remaining;
  for (std::size_t group = shown_lines_.size(); group < groups.size(); ++group) {
    remaining.insert(remaining.end(), groups[group].hosts.begin(), groups[group].hosts.end());
  }
  if (!remaining.empty()) text += overflow_ + format_hosts(remaining) + '\n';
  return text;
}

}  // namespace datastage
