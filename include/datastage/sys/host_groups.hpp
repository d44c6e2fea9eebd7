#pragma once

#include <map>
#include <string>
#include <vector>

namespace datastage {

/// Hosts, grouped by something that they have in common.
template <typename Key>
class HostGroups {
 public:
  struct Group {
    Key key;
    std::vector<std::string> hosts;  ///< In the order of add(), with any repeats.
  };

  /// Returns whether that started a new group.
  bool add(const Key& key, const std::string& host) {
    const auto [found, is_new] = index_of_key_.try_emplace(key, groups_.size());
    if (is_new) groups_.push_back({key, {}});
    groups_[found->second].hosts.push_back(host);
    return is_new;
  }

  /// In the order in which their keys first came.
  [[nodiscard]] const std::vector<Group>& groups() const { return groups_; }

 private:
  std::map<Key, std::size_t> index_of_key_;
  std::vector<Group> groups_;
};

}  // namespace datastage
