#include "datastage/report/diagnosis.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include "datastage/sys/figures.hpp"

namespace datastage {
namespace {

constexpr std::array<NodePart, 4> all_node_parts{{
    {"cpu", "CPU", &PartRates::cpu, "cpu",
     "Look for other programs on that node, and for a CPU limit on the job. Or exclude the node."},
    {"nic", "NIC", &PartRates::nic, "transfer",
     "Run datastage --check-binding, and have that node's cable and switch port checked. With spare nodes, "
     "--min-nodes goes on without it."},
    {"disk", "disk", &PartRates::disk, "write",
     "See whether that node's disk is failing, nearly full or in use by others. With spare nodes, "
     "--min-nodes goes on without it."},
    {"storage", "storage client", &PartRates::storage, "",
     "The other nodes have taken over most of its reads. Have that node's mount of the shared storage "
     "checked."},
}};

/// A part stands out if the typical one is this many times as fast.
constexpr double least_slowdown = 1.6;
/// The time that a thread waits for a CPU varies more from node to node than the rate of a device does. This
/// is for a cluster in which the typical node never waits.
constexpr double least_cpu_slowdown = 2;
constexpr double least_cpu_share = 0.2;
constexpr double most_slowdown_shown = 999;
/// A part matters if it has kept its node waiting for this long, and for this share of the time.
constexpr double least_waiting_seconds = 0.5;
constexpr double least_waiting_share = 0.4;

std::optional<double> rate_under(const DeviceLoad& load) {
  if (load.busy_seconds <= 0) return std::nullopt;
  return static_cast<double>(load.bytes) / load.busy_seconds;
}

void add_rate(std::optional<double>& sum, std::optional<double> rate) {
  if (rate) sum = sum.value_or(0) + *rate;
}

/// The median of the nodes that have the value.
double typical(const std::vector<HostVitals>& nodes,
               const std::function<std::optional<double>(const HostVitals&)>& value_of) {
  std::vector<double> values;
  for (const HostVitals& node : nodes) {
    if (const auto value = value_of(node)) values.push_back(*value);
  }
  return upper_median(std::move(values));
}

bool has_mattered(double waiting_seconds, double run_seconds) {
  return waiting_seconds >= std::max(least_waiting_seconds, least_waiting_share * run_seconds);
}

double moving_seconds(const std::vector<HostVitals>& nodes) {
  double seconds = 0;
  for (const HostVitals& node : nodes) seconds = std::max(seconds, node.vitals.seconds);
  return seconds;
}

/// Judges each node against the typical one.
class PeerComparison {
 public:
  explicit PeerComparison(const std::vector<HostVitals>& nodes) : seconds_{moving_seconds(nodes)} {
    for (const NodePart& part : all_node_parts) {
      usual_.*part.rate =
          typical(nodes, [&](const HostVitals& node) { return node.vitals.rates.*part.rate; });
    }
    usual_block_rate_ = typical(nodes, [](const HostVitals& node) {
      return node.vitals.rates.storage ? std::optional{node.vitals.source_block_rate} : std::nullopt;
    });
    const double off_cpu = typical(nodes, [](const HostVitals& node) { return node.vitals.off_cpu_seconds; });
    if (off_cpu > 0) usual_cpu_share_ = std::max(1 - off_cpu / seconds_, least_cpu_share);
  }

  [[nodiscard]] std::optional<SlowNode> judge(const HostVitals& node) const {
    const Vitals& vitals = node.vitals;
    const auto lags = [&](auto rate, double least) { return slowdown(vitals, rate) >= least; };
    const bool has_slow_nic = lags(&PartRates::nic, least_slowdown) && vitals.may_nic_limit;
    const bool has_slow_disk =
        lags(&PartRates::disk, least_slowdown) && has_mattered(vitals.disk_seconds, seconds_);
    // A node that happened to get the small files has read few bytes, but many blocks.
    const bool has_slow_client = lags(&PartRates::storage, least_slowdown) &&
                                 vitals.source_block_rate * least_slowdown <= usual_block_rate_ &&
                                 has_mattered(vitals.source_seconds, seconds_);
    const bool has_slow_cpu = lags(&PartRates::cpu, least_cpu_slowdown / usual_cpu_share_) &&
                              (has_slow_disk || has_mattered(vitals.off_cpu_seconds, seconds_));
    const std::array is_slow{has_slow_cpu, has_slow_nic, has_slow_disk, has_slow_client};
    for (std::size_t at = 0; at < is_slow.size(); ++at) {
      if (!is_slow[at]) continue;
      const NodePart& part = all_node_parts[at];
      return SlowNode{node.host, std::string{part.cause}, slowdown(vitals, part.rate),
                      (vitals.rates.*part.rate).value_or(0), (usual_.*part.rate).value_or(0)};
    }
    return std::nullopt;
  }

 private:
  [[nodiscard]] double slowdown(const Vitals& vitals, std::optional<double> PartRates::*part) const {
    const std::optional<double> rate = vitals.rates.*part;
    if (!rate) return 0;
    return std::min((usual_.*part).value_or(0) / std::max(*rate, 1.0), most_slowdown_shown);
  }

  double seconds_;
  PartRates usual_;
  double usual_block_rate_ = 0;
  double usual_cpu_share_ = 1;  ///< Of the time, that in which the typical node could get a CPU.
};

bool holds_others_up(const SlowNode& node) { return !find_node_part(node.cause)->bottleneck.empty(); }

std::string_view limit_of_moving(const std::vector<HostVitals>& nodes, const std::vector<SlowNode>& slow) {
  const double read = typical(nodes, [](const HostVitals& node) { return node.waits.read; });
  const double transfer = typical(nodes, [](const HostVitals& node) { return node.waits.transfer; });
  // The nodes whose disks keep up wait for the others, and take that for the network or the source.
  double write = 0;
  for (const HostVitals& node : nodes) write = std::max(write, node.waits.write);
  std::string_view limit = read > transfer ? "read" : "transfer";
  if (write > moving_seconds(nodes) / 2 || write > std::max(read, transfer)) limit = "write";
  const bool is_held_up = !slow.empty() && holds_others_up(slow.front()) && limit != "read";
  return is_held_up ? find_node_part(slow.front().cause)->bottleneck : limit;
}

}  // namespace

std::span<const NodePart> node_parts() { return all_node_parts; }

const NodePart* find_node_part(std::string_view cause) {
  const auto* const part = std::ranges::find(all_node_parts, cause, &NodePart::cause);
  return part == all_node_parts.end() ? nullptr : part;
}

Vitals vitals_of(const PipelineStats& stats, double publish_seconds, double hash_rate) {
  Vitals vitals{{.seconds = stats.seconds(),
                 .source_seconds = stats.source.busy_seconds,
                 .disk_seconds = stats.waits.write + publish_seconds,
                 .off_cpu_seconds = stats.off_cpu_seconds,
                 .may_nic_limit = stats.may_nic_limit()}};
  vitals.rates.storage = rate_under(stats.source);
  vitals.source_block_rate = rate_under({stats.source_blocks, stats.source.busy_seconds}).value_or(0);
  if (stats.nic_rate > 0) vitals.rates.nic = stats.nic_rate;
  if (stats.disk.bytes > 0)
    vitals.rates.disk = rate_under({stats.disk.bytes, stats.disk.busy_seconds + publish_seconds});
  if (stats.watched_seconds > 0)
    vitals.rates.cpu = hash_rate * (1 - stats.off_cpu_seconds / stats.watched_seconds);
  return vitals;
}

// The ranks share the storage client, the disk and the CPUs. Each has its own NIC, and the slowest counts.
Vitals merge_vitals(const std::vector<Vitals>& ranks) {
  Vitals node;
  double slowest_disk_share = HUGE_VAL;
  for (const Vitals& rank : ranks) {
    add_rate(node.rates.storage, rank.rates.storage);
    if (rank.rates.disk) slowest_disk_share = std::min(slowest_disk_share, *rank.rates.disk);
    add_rate(node.rates.cpu, rank.rates.cpu);
    if (rank.rates.nic && (!node.rates.nic || rank.rates.nic < node.rates.nic)) {
      node.rates.nic = rank.rates.nic;
      node.may_nic_limit = rank.may_nic_limit;
    }
    node.source_block_rate += rank.source_block_rate;
    node.seconds = std::max(node.seconds, rank.seconds);
    node.source_seconds = std::max(node.source_seconds, rank.source_seconds);
    node.disk_seconds = std::max(node.disk_seconds, rank.disk_seconds);
    node.off_cpu_seconds = std::max(node.off_cpu_seconds, rank.off_cpu_seconds);
  }
  // One rank flushes the disk for all, so a sum would hide that time.
  if (slowest_disk_share < HUGE_VAL) node.rates.disk = slowest_disk_share * static_cast<double>(ranks.size());
  return node;
}

std::vector<SlowNode> find_slow_nodes(const std::vector<HostVitals>& nodes) {
  const PeerComparison comparison{nodes};
  std::vector<SlowNode> slow;
  for (const HostVitals& node : nodes) {
    if (const auto finding = comparison.judge(node)) slow.push_back(*finding);
  }
  std::ranges::stable_sort(slow, std::greater{}, [](const SlowNode& node) {
    return std::pair{holds_others_up(node), node.slowdown};
  });
  return slow;
}

std::string find_bottleneck(const std::vector<Phase>& phases, const std::vector<HostVitals>& nodes,
                            const std::vector<SlowNode>& slow_nodes) {
  if (phases.empty()) return "";
  const Phase& longest = *std::ranges::max_element(phases, {}, &Phase::seconds);
  const std::string_view limit = limit_of_moving(nodes, slow_nodes);
  // Small files move during the walk. Unless they had to wait for it, it is they that have held it up.
  const bool has_moving_slowed_walk = longest.name == name_of(PhaseId::walk) &&
                                      moving_seconds(nodes) > longest.seconds / 2 && limit != "read";
  return longest.name == name_of(PhaseId::move) || has_moving_slowed_walk ? std::string{limit} : longest.name;
}

}  // namespace datastage
