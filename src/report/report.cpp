#include "datastage/report/report.hpp"

#include <algorithm>
#include <cmath>

#include "datastage/report/wording.hpp"
#include "datastage/sys/assert.hpp"
#include "datastage/sys/host_groups.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

constexpr std::size_t most_nodes_with_samples = 64;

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

void diagnose(Report& report) {
  std::set<std::string> failed;
  for (const FailedHost& host : report.failed_hosts) failed.insert(host.host);
  std::vector<HostVitals> nodes;
  for (const NodeReport& node : report.nodes) {
    if (!failed.contains(node.host)) nodes.push_back({node.host, {node.strain, node.rates}, node.waits});
  }
  report.slow_nodes = find_slow_nodes(nodes);
  if (!report.slow_nodes.empty()) report.slowest_node = report.slow_nodes.front().host;
  report.bottleneck = find_bottleneck(report.phases, nodes, report.slow_nodes);
  report.advice = advice_for(report);
}

}  // namespace

std::optional<double> Report::move_seconds() const {
  const auto move = std::ranges::find(phases, name_of(PhaseId::move), &Phase::name);
  if (move == phases.end()) return std::nullopt;
  return move->seconds;
}

NodeReport merge_ranks(const std::vector<NodeReport>& ranks) {
  ensure(!ranks.empty(), "a node's report has a rank");
  NodeReport node{.host = ranks.front().host, .nics = ranks.front().nics};
  const auto lanes = static_cast<double>(ranks.size());
  std::vector<Vitals> vitals;
  for (const NodeReport& rank : ranks) {
    vitals.push_back({rank.strain, rank.rates});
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
  const Vitals merged = merge_vitals(vitals);
  node.rates = merged.rates;
  node.strain = merged;
  return node;
}

void add_nodes(Report& report, std::vector<NodeReport> nodes) {
  ensure(!nodes.empty(), "a report has a node");
  report.nodes = std::move(nodes);
  for (const NodeReport& node : report.nodes) report.cpu_seconds += node.cpu_seconds;
  report.bindings = group_bindings(report.nodes);
  report.nics = sum_nics(report.nodes);
  diagnose(report);
  if (report.nodes.size() <= most_nodes_with_samples) return;
  for (NodeReport& node : report.nodes) {
    if (node.host == report.slowest_node) continue;
    for (NicReport& nic : node.nics) nic.samples = {};
  }
}

}  // namespace datastage
