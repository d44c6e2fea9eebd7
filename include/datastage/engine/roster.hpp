#pragma once

#include <optional>
#include <string>
#include <vector>

#include "datastage/job/failure.hpp"

namespace datastage {

/// What --min-nodes asks for.
struct MinNodes {
  double amount = 100;
  bool is_percent = true;

  [[nodiscard]] int of(int nodes) const;
};

struct FailedHost {
  std::string host;
  std::string reason;
};

/// Which of a job's nodes take part, and which of those can read the source. It is the same on every rank,
/// and pure.
class Roster {
 public:
  Roster(std::vector<std::string> hosts, int min_nodes)
      : hosts_{std::move(hosts)}, min_nodes_{min_nodes}, nodes_(hosts_.size()) {}

  /// Takes in how an attempt has failed. Returns whether another is to follow: only if the failure was
  /// confined to some nodes, and enough others are left.
  [[nodiscard]] bool recover_from(const Outcome& outcome);
  void note_without_source(NodeId node, const std::string& why);
  void note_only_source(NodeId origin);
  void note_bad(NodeId node, std::string why = "its copy differs from the source");

  /// The nodes that take part, those that can read the source first.
  [[nodiscard]] std::vector<NodeId> active_nodes() const;
  [[nodiscard]] bool is_active(NodeId node) const { return !nodes_.at(node.index()).is_bad; }
  [[nodiscard]] int count_with_source() const;
  /// How many more may drop out. It is negative if too many have.
  [[nodiscard]] int spare_nodes() const { return static_cast<int>(active_nodes().size()) - min_nodes_; }
  [[nodiscard]] int min_nodes() const { return min_nodes_; }

  [[nodiscard]] std::vector<std::string> good_hosts() const;
  [[nodiscard]] std::vector<std::string> bad_hosts() const;
  /// The bad hosts, and any that has stopped answering and so has brought about this outcome.
  [[nodiscard]] std::vector<FailedHost> failed_hosts(const Outcome& outcome) const;
  /// Lines about the changes since the last call.
  [[nodiscard]] std::string take_warnings();

 private:
  struct Node {
    bool is_bad = false;
    bool has_source = true;
    std::string why_bad;
  };
  struct Warning {
    NodeId node;
    std::string text;
  };

  [[nodiscard]] std::vector<std::string> hosts_where(bool is_bad) const;

  std::vector<std::string> hosts_;
  int min_nodes_;
  std::vector<Node> nodes_;
  std::vector<Warning> warnings_;
  bool has_source_hung_ = false;
};

/// The warning about a node for which others read the source, after its host name.
[[nodiscard]] std::string fed_by_others(std::string_view why);

}  // namespace datastage
