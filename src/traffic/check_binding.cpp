#include "datastage/traffic/check_binding.hpp"

#include <fmt/core.h>

#include "datastage/sys/environment.hpp"
#include "datastage/sys/pack.hpp"
#include "datastage/sys/table.hpp"
#include "datastage/traffic/traffic.hpp"
#include "datastage/traffic/verdict.hpp"

namespace datastage {
namespace {

constexpr std::uint64_t least_probe_bytes = 4_MiB;
constexpr std::uint64_t most_probe_bytes = 64_GiB;
/// Long enough to drown the latency of a round, and the 10 ms for which drivers cache their counters.
constexpr std::chrono::milliseconds least_probe_time{200};
constexpr std::chrono::milliseconds counter_cache_time{20};
/// A link counts as slow only if it is so every time.
constexpr int most_attempts = 3;

auto fields_of(RankCheck& it) {
  return std::tie(it.host, it.node, it.rank, it.lane, it.planned, it.good, it.moved, it.unread, it.suspect,
                  it.apart, it.from_cpus, it.alone_rate, it.together_rate, it.best_rate);
}

/// The measurements of one rank. Taking them is collective over the world.
class Prober {
 public:
  explicit Prober(Engine& engine)
      : job_{engine.job()},
        cluster_{job_.cluster()},
        binding_{engine.binding()},
        counters_{counters_for(binding_.ports)},
        lane_{engine.connect_lane()} {
    lane_.allocate();
    // A lane is as slow as its slowest link. To find that link, each node is paired with both its neighbours.
    const int pairings = cluster_.nodes() > 2 ? 2 + cluster_.nodes() % 2 : 0;
    for (int shift = 0; shift < pairings; ++shift) {
      pairs_.push_back(&engine.connect(own_pair(shift)));
      pairs_.back()->allocate();
    }
  }

  /// Opens the connections, and finds how much data keeps the lanes busy for long enough.
  void calibrate() {
    (void)rate_of(lane_, true);
    for (; bytes_ < most_probe_bytes; bytes_ *= 4) {
      const auto start = Clock::now();
      (void)rate_of(lane_, true);
      if (cluster_.world.any(since(start) >= least_probe_time)) break;
    }
  }

  void measure() {
    const double best_before = check_.best_rate;
    for (LaneId lane; lane.value() < cluster_.lanes; ++lane) measure_alone(lane == cluster_.lane);
    check_.together_rate = rate_of(lane_, true);
    check_.best_rate = std::max({best_before, check_.alone_rate, check_.together_rate});
    for (Exchange* pair : pairs_) check_.best_rate = std::max(check_.best_rate, rate_of(*pair, true));
  }

  /// Rank 0 gets those of all ranks that carry data.
  [[nodiscard]] std::vector<RankCheck> gather() {
    check_.host = node_name();
    check_.node = cluster_.node;
    check_.rank = cluster_.rank();
    check_.lane = cluster_.lane;
    const auto pack_all = [](const auto&... fields) { return packed(fields...); };
    const auto parts =
        cluster_.world.gather(cluster_.has_lane() ? std::apply(pack_all, fields_of(check_)) : "");
    std::vector<RankCheck> checks;
    for (const std::string& part : parts) {
      if (!part.empty()) {
        std::apply(Unpacker{part}, fields_of(checks.emplace_back()));
      }
    }
    return checks;
  }

  void close() {
    lane_.transport->close();
    for (Exchange* pair : pairs_) pair->transport->close();
  }

 private:
  /// Neighbours in the lane are paired, once their numbers have been shifted. A node may be left alone.
  [[nodiscard]] Peers own_pair(int shift) const {
    const Comm& lane_comm = *cluster_.lane_comm;
    const auto pair_of = [&](int node) { return (node + shift) % lane_comm.size() / 2; };
    Peers pair{.rdma = lane_.rdma};
    for (int node = 0; node < lane_comm.size(); ++node) {
      if (node == lane_comm.rank()) pair.own = NodeId{static_cast<int>(pair.ranks.size())};
      if (pair_of(node) == pair_of(lane_comm.rank())) pair.ranks.push_back(lane_comm.world_rank_of(node));
    }
    return pair;
  }

  /// What a node receives of a probe: all but its own part.
  [[nodiscard]] std::uint64_t received_over(const Exchange& link) const {
    return bytes_ - bytes_ / link.sizing.grid.nodes();
  }

  double rate_of(Exchange& link, bool take_part) {
    PipelineStats stats;
    const Seconds time =
        carry_traffic(job_, link, take_part && link.sizing.grid.nodes() > 1 ? bytes_ : 0, stats);
    return time > Seconds{} ? static_cast<double>(received_over(link)) / time.count() : 0;
  }

  /// Within a step, so that no lane moves data meanwhile.
  [[nodiscard]] std::vector<std::optional<PortBytes>> read_counters(bool mine) {
    std::vector<std::optional<PortBytes>> readings;
    job_.step([&] {
      if (!mine) return;
      std::this_thread::sleep_for(counter_cache_time);
      for (const PortCounter& counter : counters_) readings.push_back(counter.read());
    });
    return readings;
  }

  void measure_alone(bool mine) {
    const auto before = read_counters(mine);
    const double rate = rate_of(lane_, mine);
    const auto after = read_counters(mine);
    if (!mine) return;
    std::vector<PortTraffic> traffic;
    traffic.reserve(counters_.size());
    for (std::size_t at = 0; at < counters_.size(); ++at) {
      traffic.push_back({counters_[at].port(), bytes_between(before[at], after[at])});
    }
    check_ = trace_traffic(binding_, traffic, received_over(lane_));
    check_.alone_rate = rate;
  }

  Job& job_;
  const Cluster& cluster_;
  const Binding& binding_;
  std::vector<PortCounter> counters_;
  Exchange& lane_;
  std::vector<Exchange*> pairs_;
  std::uint64_t bytes_ = least_probe_bytes;
  RankCheck check_;
};

BindingVerdict one_node_verdict(const Cluster& cluster, const Binding& binding) {
  std::string text;
  const auto planned = cluster.node_comm->gather(format_list(binding.planned));
  for (std::size_t rank = 0; rank < planned.size(); ++rank) {
    text += fmt::format("{} rank {}: planned {}\n", escaped(node_name()), rank, planned[rank]);
  }
  return {
      Exit::usage,
      text + "INCONCLUSIVE: cannot tell on one node, where no traffic takes a NIC; launch on two or more\n"};
}

}  // namespace

Exit check_binding(Engine& engine) {
  Job& job = engine.job();
  const Binding& binding = engine.binding();
  const Cluster& cluster = job.cluster();
  const bool first = cluster.world.rank() == 0;
  job.clock().enter(PhaseId::check);
  for (const std::string& note : binding.notes) {
    job.inform(fmt::format("datastage: {}: {}", escaped(node_name()), note));
  }
  BindingVerdict verdict;
  if (cluster.nodes() == 1) {
    verdict = one_node_verdict(cluster, binding);
  } else {
    Prober prober{engine};
    job.guard([&] {
      prober.calibrate();
      std::vector<RankCheck> checks;
      for (int attempt = 0; attempt < most_attempts; ++attempt) {
        prober.measure();
        checks = prober.gather();
        if (cluster.world.all(!first || slow_ranks(checks).empty())) break;
      }
      prober.close();
      if (first) verdict = judge_binding(checks);
    });
  }
  job.step([&] {
    if (first) print(verdict.text);
  });
  return static_cast<Exit>(cluster.world.reduced(static_cast<std::uint64_t>(verdict.status), Reduce::max));
}

}  // namespace datastage
