#pragma once

#include <string>
#include <vector>

#include "datastage/sys/host_groups.hpp"

namespace datastage {

/// Messages from many hosts, in few lines: each kind of message is shown once, and names the other hosts.
class HostLines {
 public:
  /// Beyond `most_shown` kinds, only the hosts are named, after the words `overflow`.
  HostLines(std::size_t most_shown, std::string overflow)
      : most_shown_{most_shown}, overflow_{std::move(overflow)} {}

  /// The first `line` of each `kind` stands for all.
  void add(const std::string& kind, const std::string& host, std::string line);
  [[nodiscard]] std::string text() const;

 private:
  std::size_t most_shown_;
  std::string overflow_;
  HostGroups<std::string> kinds_;
  std::vector<std::string> shown_lines_;  ///< One for each of the first groups.
};

}  // namespace datastage
