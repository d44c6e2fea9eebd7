#pragma once

#include <map>
#include <string>
#include <vector>

namespace datastage {

/// What many hosts have to say, in few lines: each sort of message stands once, and names the other hosts.
class HostLines {
 public:
  /// Beyond `most_shown` sorts, only the hosts are named, after the words `overflow`.
  HostLines(std::size_t most_shown, std::string overflow)
      : most_shown_{most_shown}, overflow_{std::move(overflow)} {}

  /// The first `line` of each `sort` stands for all.
  void add(const std::string& sort, const std::string& host, std::string line);
  [[nodiscard]] std::string text() const;

 private:
  struct Group {
    std::string host;
    std::string line;
    std::vector<std::string> other_hosts;
  };

  std::size_t most_shown_;
  std::string overflow_;
  std::map<std::string, std::size_t> group_of_sort_;
  std::vector<Group> groups_;
  std::vector<std::string> remaining_hosts_;
};

}  // namespace datastage
