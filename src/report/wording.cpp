#include "datastage/report/wording.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "datastage/sys/figures.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

constexpr std::size_t most_slow_nodes_shown = 5;
/// A shorter run is not worth tuning.
constexpr double least_advised_seconds = 2;

struct BottleneckWords {
  std::string_view name;
  std::string_view text;
  std::string_view advice;
};

constexpr auto bottleneck_words = std::to_array<BottleneckWords>({
    {"read", "Reading the source set the pace.",
     "For large files, try -b at the storage's stripe size or above. For small files, try more ranks on each "
     "node, or a larger -n."},
    {"transfer", "The network set the pace.",
     "Start one rank for each NIC, and run datastage --check-binding to see that each uses its own."},
    {"write", "Checking and writing the copies set the pace.",
     "Give the job all CPUs of its nodes, or stage to a faster disk."},
    {"start", "Starting the job took longest.", ""},
    {"lock", "Waiting for another run on the same destination took longest.",
     "Let one run stage the data before the others start, or give each its own destination."},
    {"walk", "Listing the source took longest.",
     "Try more ranks on each node or a larger -n, or leave out what you do not need with --exclude."},
    {"survey", "Checking what the nodes already had took longest.",
     "Copies that have been touched since the last run are read again, so leave them unchanged."},
    {"publish", "Flushing the copies to disk and renaming them took longest.",
     "A faster disk helps, and so do fewer and larger files."},
    {"verify", "Comparing the copies with the source took longest.", ""},
});

BottleneckWords words_for(std::string_view bottleneck) {
  const auto* const words = std::ranges::find(bottleneck_words, bottleneck, &BottleneckWords::name);
  return words == bottleneck_words.end() ? BottleneckWords{} : *words;
}

/// The rate is what one node received in `seconds`.
std::string nic_line(const NicReport& nic, double seconds) {
  if (!nic.tx_bytes || !nic.rx_bytes) return fmt::format("NIC {} unavailable\n", nic.name);
  const double rate = static_cast<double>(*nic.rx_bytes) / nic.nodes / seconds;
  return fmt::format("NIC {} tx_bytes={} rx_bytes={} nodes={} GB/s={:.3f}\n", nic.name, *nic.tx_bytes,
                     *nic.rx_bytes, nic.nodes, rate / 1e9);
}

std::string binding_lines(const Report& report) {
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
  return text;
}

std::string diagnosis_lines(const Report& report) {
  const std::vector<SlowNode>& slow = report.slow_nodes;
  std::string text = "LIMIT bottleneck=" + report.bottleneck;
  if (!slow.empty()) {
    text += fmt::format(" slowest_node={} cause={} slowdown={:.1f}", slow.front().host, slow.front().cause,
                        slow.front().slowdown);
  }
  text += '\n';
  std::vector<std::string> others;
  for (std::size_t at = 0; at < slow.size(); ++at) {
    if (at < most_slow_nodes_shown) text += fmt::format("SLOW {}\n", slow_node_text(slow[at]));
    if (at >= most_slow_nodes_shown) others.push_back(slow[at].host);
  }
  if (!others.empty()) text += fmt::format("SLOW Also slow: {}\n", format_hosts(others));
  if (report.advice.empty()) return text;
  return text +
         fmt::format("ADVICE {}{}\n", slow.empty() ? bottleneck_text(report) + ' ' : "", report.advice);
}

}  // namespace

std::string bottleneck_text(const Report& report) {
  if (!report.slow_nodes.empty()) {
    const SlowNode& slowest = report.slow_nodes.front();
    const NodePart* const part = find_node_part(slowest.cause);
    if (part != nullptr && part->bottleneck == report.bottleneck)
      return fmt::format("The {} of {} set the pace.", part->noun, slowest.host);
  }
  const std::string_view text = words_for(report.bottleneck).text;
  return text.empty() ? fmt::format("The phase {} took longest.", quote(report.bottleneck))
                      : std::string{text};
}

std::string slow_node_text(const SlowNode& node) {
  const NodePart* const part = find_node_part(node.cause);
  return fmt::format("The {} of {} is {:.1f} times slower than is typical: {} against {}.",
                     part != nullptr ? part->noun : "part", node.host, node.slowdown,
                     decimal_units(node.rate, "/s"), decimal_units(node.typical_rate, "/s"));
}

std::string advice_for(const Report& report) {
  if (!report.slow_nodes.empty()) return std::string{find_node_part(report.slow_nodes.front().cause)->advice};
  const bool is_worth_tuning = report.exit == 0 && report.seconds >= least_advised_seconds;
  return std::string{is_worth_tuning ? words_for(report.bottleneck).advice : ""};
}

std::string summary_text(const Report& report) { return binding_lines(report) + diagnosis_lines(report); }

}  // namespace datastage
