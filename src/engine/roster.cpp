#include "datastage/engine/roster.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "datastage/sys/host_lines.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {

int MinNodes::of(int nodes) const {
  // The epsilon keeps 70% of 10 from becoming 8.
  const double count = is_percent ? std::ceil(amount * nodes / 100 - 1e-9) : amount;
  return std::max(1, static_cast<int>(count));
}

std::string fed_by_others(std::string_view why) { return fmt::format("is fed by the other nodes: {}", why); }

bool Roster::recover_from(const Outcome& outcome) {
  const auto with = [&](Blame blame) {
    std::vector<NodeFault> faults;
    std::ranges::copy_if(outcome.faults, std::back_inserter(faults),
                         [&](const NodeFault& fault) { return fault.blame == blame; });
    return faults;
  };
  const auto drop = [&](const NodeFault& fault) {
    if (is_active(fault.node)) warnings_.push_back({fault.node, "drops out: " + fault.text});
    note_bad(fault.node, fault.text);
  };
  std::ranges::for_each(with(Blame::bad_node), drop);
  if (!outcome.is_confined || spare_nodes() < 0) return false;

  // If the source hangs on further nodes, it is not their clients that are at fault.
  const std::vector<NodeFault> hung = with(Blame::hung_source);
  if (!hung.empty() && has_source_hung_) return false;
  has_source_hung_ |= !hung.empty();
  for (const NodeFault& fault : hung) note_without_source(fault.node, fault.text);
  for (const NodeFault& fault : with(Blame::missing_source)) note_without_source(fault.node, fault.text);

  // A slow node is better than too few, and than none that can read.
  for (const NodeFault& fault : with(Blame::slow_node)) {
    const bool is_last_reader = nodes_.at(fault.node.index()).has_source && count_with_source() == 1;
    if (spare_nodes() > 0 && !is_last_reader) drop(fault);
  }
  return count_with_source() > 0;
}

void Roster::note_without_source(NodeId node, const std::string& why) {
  bool& has_source = nodes_.at(node.index()).has_source;
  if (has_source) warnings_.push_back({node, fed_by_others(why)});
  has_source = false;
}

void Roster::note_only_source(NodeId origin) {
  for (NodeId node; node.index() < nodes_.size(); ++node) nodes_[node.index()].has_source = node == origin;
}

void Roster::note_bad(NodeId node, std::string why) {
  Node& bad = nodes_.at(node.index());
  if (!bad.is_bad) bad.why_bad = std::move(why);
  bad.is_bad = true;
}

std::vector<NodeId> Roster::active_nodes() const {
  std::vector<NodeId> active;
  for (NodeId node; node.index() < nodes_.size(); ++node) {
    if (is_active(node)) active.push_back(node);
  }
  std::stable_partition(active.begin(), active.end(),
                        [&](NodeId node) { return nodes_[node.index()].has_source; });
  return active;
}

int Roster::count_with_source() const {
  return static_cast<int>(
      std::ranges::count_if(nodes_, [](const Node& node) { return node.has_source && !node.is_bad; }));
}

std::vector<std::string> Roster::hosts_where(bool is_bad) const {
  std::vector<std::string> hosts;
  for (std::size_t node = 0; node < nodes_.size(); ++node) {
    if (nodes_[node].is_bad == is_bad) hosts.push_back(hosts_[node]);
  }
  return hosts;
}

std::vector<std::string> Roster::good_hosts() const { return hosts_where(false); }

std::vector<std::string> Roster::bad_hosts() const { return hosts_where(true); }

std::vector<FailedHost> Roster::failed_hosts(const Outcome& outcome) const {
  std::vector<FailedHost> failed;
  for (std::size_t node = 0; node < nodes_.size(); ++node) {
    if (nodes_[node].is_bad) failed.push_back({hosts_[node], nodes_[node].why_bad});
  }
  if (outcome.silent_host && std::ranges::count(failed, *outcome.silent_host, &FailedHost::host) == 0)
    failed.push_back({*outcome.silent_host, "one of its ranks has died or stopped"});
  return failed;
}

std::string Roster::take_warnings() {
  HostLines lines{10, "datastage: warning: more such trouble on "};
  for (const auto& [node, text] : std::exchange(warnings_, {})) {
    const std::string& host = hosts_.at(node.index());
    lines.add(without_digits(text), host, fmt::format("datastage: warning: {} {}", escaped(host), text));
  }
  return std::string{trimmed(lines.text())};
}

}  // namespace datastage
