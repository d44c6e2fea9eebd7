#include "datastage/report/report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

constexpr std::size_t most_nodes_with_samples = 64;

/// Nodes sample at different moments. Between two samples, the rate is taken to be even.
std::uint64_t bytes_at(double time, const std::vector<double>& times,
                       const std::vector<std::uint64_t>& bytes) {
  const auto after = static_cast<std::size_t>(std::ranges::upper_bound(times, time) - times.begin());
  if (after == 0 || after == times.size()) return after == 0 ? 0 : bytes.back();
  const double part = (time - times[after - 1]) / (times[after] - times[after - 1]);
  return bytes[after - 1] + std::llround(part * static_cast<double>(bytes[after] - bytes[after - 1]));
}

/// The sum keeps the first node's moments, of which the last stands for every node's end.
void add_nic(NicReport& sum, const NicReport& nic) {
  if (!nic.tx_bytes || !nic.rx_bytes) return;
  if (sum.nodes == 0) {
    sum = nic;
    return;
  }
  ++sum.nodes;
  sum.tx_bytes = sum.tx_bytes.value_or(0) + *nic.tx_bytes;
  sum.rx_bytes = sum.rx_bytes.value_or(0) + *nic.rx_bytes;
  Samples& samples = sum.samples;
  for (std::size_t at = 0; at < samples.seconds.size(); ++at) {
    const double time = at + 1 < samples.seconds.size() ? samples.seconds[at] : HUGE_VAL;
    samples.tx_bytes[at] += bytes_at(time, nic.samples.seconds, nic.samples.tx_bytes);
    samples.rx_bytes[at] += bytes_at(time, nic.samples.seconds, nic.samples.rx_bytes);
  }
}

std::vector<NicReport> sum_nics(const std::vector<NodeReport>& nodes) {
  std::vector<NicReport> sums;
  for (const NodeReport& node : nodes) {
    for (const NicReport& nic : node.nics) {
      const auto known = std::ranges::find(sums, nic.name, &NicReport::name);
      add_nic(known == sums.end() ? sums.emplace_back(NicReport{nic.name, nic.fabric}) : *known, nic);
    }
  }
  return sums;
}

std::vector<BindingReport> group_bindings(const std::vector<Testimony>& nodes) {
  std::vector<BindingReport> groups;
  std::vector<std::vector<std::string>> hosts;
  for (const Testimony& node : nodes) {
    const auto group = std::ranges::find(groups, node.ranks, &BindingReport::ranks) - groups.begin();
    if (group == std::ssize(groups)) groups.push_back({.ranks = node.ranks});
    hosts.resize(groups.size());
    hosts[group].push_back(node.node.host);
  }
  for (std::size_t group = 0; group < groups.size(); ++group) {
    groups[group].hosts = format_hosts(hosts[group]);
  }
  return groups;
}

std::string bottleneck_of(const std::vector<Phase>& phases, const Waits& waits) {
  if (phases.empty()) return "";
  std::string longest = std::ranges::max_element(phases, {}, &Phase::seconds)->name;
  if (longest != "move") return longest;
  if (waits.transfer >= std::max(waits.read, waits.write)) return "transfer";
  return waits.read > waits.write ? "read" : "write";
}

/// Over the phase in which data moved.
std::string nic_line(const NicReport& nic, double seconds) {
  if (!nic.tx_bytes || !nic.rx_bytes) return fmt::format("NIC {} unavailable\n", nic.name);
  const double rate = static_cast<double>(*nic.rx_bytes) / nic.nodes / seconds;
  return fmt::format("NIC {} tx_bytes={} rx_bytes={} nodes={} GB/s={:.3f}\n", nic.name, *nic.tx_bytes,
                     *nic.rx_bytes, nic.nodes, rate / 1e9);
}

}  // namespace

Testimony merge_ranks(const std::vector<Testimony>& ranks) {
  Testimony merged{{.host = ranks.front().node.host, .nics = ranks.front().node.nics}};
  NodeReport& node = merged.node;
  const auto lanes = static_cast<double>(ranks.size());
  for (const Testimony& rank : ranks) {
    node.cpu_seconds += rank.node.cpu_seconds;
    node.peak_memory_bytes += rank.node.peak_memory_bytes;
    node.source_bytes += rank.node.source_bytes;
    node.written_bytes += rank.node.written_bytes;
    node.waits.read += rank.node.waits.read / lanes;
    node.waits.transfer += rank.node.waits.transfer / lanes;
    node.waits.write += rank.node.waits.write / lanes;
    merged.ranks.push_back(rank.ranks.front());
  }
  return merged;
}

void add_nodes(Report& report, std::vector<Testimony> nodes) {
  report.bindings = group_bindings(nodes);
  for (Testimony& testimony : nodes) {
    report.cpu_seconds += testimony.node.cpu_seconds;
    report.nodes.push_back(std::move(testimony.node));
  }
  report.nics = sum_nics(report.nodes);
  const NodeReport& slowest = *std::ranges::max_element(
      report.nodes, {}, [](const NodeReport& node) { return node.waits.read + node.waits.write; });
  report.slowest_node = slowest.host;
  report.bottleneck = bottleneck_of(report.phases, slowest.waits);
  if (report.nodes.size() <= most_nodes_with_samples) return;
  for (NodeReport& node : report.nodes) {
    if (&node == &slowest) continue;
    for (NicReport& nic : node.nics) nic.samples = {};
  }
}

std::string summary_text(const Report& report) {
  std::set<std::string> bound;
  std::set<std::string> kept;
  for (const BindingReport& binding : report.bindings) {
    for (const RankReport& rank : binding.ranks) {
      bound.insert(rank.nics.begin(), rank.nics.end());
      kept.insert(rank.kept.begin(), rank.kept.end());
    }
  }
  const auto move = std::ranges::find(report.phases, "move", &Phase::name);
  const double seconds = move == report.phases.end() ? report.seconds : move->seconds;
  std::string text;
  for (const std::string& setting : kept) text += fmt::format("KEPT {}\n", setting);
  for (const NicReport& nic : report.nics) {
    // A NIC that no rank was given is of interest only if it carried a good part of the data.
    const bool busy = nic.rx_bytes.value_or(0) > report.moved_bytes / 100 * nic.nodes;
    if (bound.empty() || busy || bound.contains(nic.name)) text += nic_line(nic, seconds);
  }
  return text + fmt::format("LIMIT bottleneck={} slowest_node={}\n", report.bottleneck, report.slowest_node);
}

}  // namespace datastage
