#pragma once

#include <mutex>
#include <set>
#include <string>

#include "datastage/comm/cluster.hpp"

namespace datastage {

/// Counts messages of one sort and keeps the first few in sorted order. Threads may share it.
class Problems {
 public:
  static constexpr std::size_t default_kept = 20;

  explicit Problems(std::size_t kept = default_kept) : kept_{kept} {}

  void add(std::string message);
  void clear();
  /// Collective over `comm`. Every rank gets the count, and rank 0 the messages, of all ranks.
  void combine(Comm& comm);
  /// Collective over the world. As combine(), but only the first node that has any messages counts.
  void combine_first_node(const Cluster& cluster);

  [[nodiscard]] std::uint64_t count() const { return count_; }
  [[nodiscard]] std::string first() const { return first_.empty() ? "" : *first_.begin(); }
  /// The kept messages, each after `prefix`, then one that counts the rest.
  [[nodiscard]] std::string lines(std::string_view prefix) const;

 private:
  void keep(std::string message);

  std::size_t kept_;
  std::mutex mutex_;
  std::uint64_t count_ = 0;
  std::multiset<std::string> first_;
};

}  // namespace datastage
