#include "datastage/report/report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "datastage/sys/assert.hpp"
#include "datastage/sys/host_groups.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

constexpr std::size_t most_nodes_with_samples = 64;
constexpr std::string_view move_phase_name = "move";

/// Nodes sample at different moments. Between two samples, the rate is taken to be even.
std::uint64_t bytes_at(double time, const std::vector<double>& times,
                       const std::vector<std::uint64_t>& bytes) {
  const auto after = static_cast<std::size_t>(std::ranges::upper_bound(times, time) - times.begin());
  if (after == 0) return 0;
  if (after == times.size()) return bytes.back();
  const double part = (time - times[after - 1]) / (times[after] - times[after - 1]);
  return bytes[after - 1] + std::llround(part * static_cast<double>(bytes[after] - bytes[after - 1]));
}

/// The sum keeps the first node's sample times. Its last sample counts all bytes, whenever a node ended.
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
    const bool is_last = at + 1 == samples.seconds.size();
    const double time = is_last ? HUGE_VAL : samples.seconds[at];
    samples.tx_bytes[at] += bytes_at(time, nic.samples.seconds, nic.samples.tx_bytes);
    samples.rx_bytes[at] += bytes_at(time, nic.samples.seconds, nic.samples.rx_bytes);
  }
}

std::vector<NicReport> sum_nics(const std::vector<NodeReport>& nodes) {
  std::vector<NicReport> sums;
  for (const NodeReport& node : nodes) {
    for (const NicReport& nic : node.nics) {
      auto sum = std::ranges::find(sums, nic.name, &NicReport::name);
      if (sum == sums.end()) sum = sums.insert(sum, {.name = nic.name, .fabric = nic.fabric});
      add_nic(*sum, nic);
    }
  }
  return sums;
}

std::vector<BindingReport> group_bindings(const std::vector<NodeReport>& nodes) {
  HostGroups<std::vector<RankReport>> alike;
  for (const NodeReport& node : nodes) alike.add(node.ranks, node.host);
  std::vector<BindingReport> bindings;
  for (const auto& [ranks, hosts] : alike.groups()) bindings.push_back({format_hosts(hosts), ranks});
  return bindings;
}

std::string bottleneck_of(const std::vector<Phase>& phases, const Waits& waits) {
  if (phases.empty()) return "";
  std::string longest = std::ranges::max_element(phases, {}, &Phase::seconds)->name;
  if (longest != move_phase_name) return longest;
  if (waits.transfer >= std::max(waits.read, waits.write)) return "transfer";
  return waits.read > waits.write ? "read" : "write";
}

/// The rate is what one node received in `seconds`.
std::string nic_line(const NicReport& nic, double seconds) {
  if (!nic.tx_bytes || !nic.rx_bytes) return fmt::format("NIC {} unavailable\n", nic.name);
  const double rate = static_cast<double>(*nic.rx_bytes) / nic.nodes / seconds;
  return fmt::format("NIC {} tx_bytes={} rx_bytes={} nodes={} GB/s={:.3f}\n", nic.name, *nic.tx_bytes,
                     *nic.rx_bytes, nic.nodes, rate / 1e9);
}

}  // namespace

std::optional<double> Report::move_seconds() const {
  const auto move = std::ranges::find(phases, move_phase_name, &Phase::name);
  if (move == phases.end()) return std::nullopt;
  return move->seconds;
}

NodeReport merge_ranks(const std::vector<NodeReport>& ranks) {
  ensure(!ranks.empty(), "a node's report has a rank");
  NodeReport node{.host = ranks.front().host, .nics = ranks.front().nics};
  const auto lanes = static_cast<double>(ranks.size());
  for (const NodeReport& rank : ranks) {
    node.cpu_seconds += rank.cpu_seconds;
    node.peak_memory_bytes += rank.peak_memory_bytes;
    node.source_bytes += rank.source_bytes;
    node.written_bytes += rank.written_bytes;
    node.share_files += rank.share_files;
    node.share_bytes += rank.share_bytes;
    node.waits.read += rank.waits.read / lanes;
    node.waits.transfer += rank.waits.transfer / lanes;
    node.waits.write += rank.waits.write / lanes;
    node.ranks.insert(node.ranks.end(), rank.ranks.begin(), rank.ranks.end());
  }
  return node;
}

void add_nodes(Report& report, std::vector<NodeReport> nodes) {
  ensure(!nodes.empty(), "a report has a node");
  report.nodes = std::move(nodes);
  for (const NodeReport& node : report.nodes) report.cpu_seconds += node.cpu_seconds;
  report.bindings = group_bindings(report.nodes);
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
  const double seconds = report.move_seconds().value_or(report.seconds);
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
