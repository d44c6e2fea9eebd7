#include "datastage/engine/nic_timing.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "datastage/sys/pack.hpp"
#include "datastage/transport/poll_effort.hpp"

namespace datastage {
namespace {

constexpr double least_timed_run_seconds = 1;
/// A test message takes about this long at the rate of the run, within the bounds below.
constexpr double test_message_seconds = 0.02;
constexpr std::uint64_t least_test_bytes = 1_MiB;
constexpr std::uint64_t most_test_bytes = 32_MiB;
/// The run has moved at least this many times the bytes of a test message.
constexpr std::uint64_t least_run_to_test_ratio = 4;
/// A NIC is timed again if it seems this many times slower than the others of its lane,
constexpr double suspicious_slowdown = 1.5;
/// and a third time unless it then is this many times slower.
constexpr double certain_slowdown = 4;

/// Times a message from one neighbour, while another goes to the other neighbour.
///
/// Only the second half is timed. The first takes up a late start, and any burst that a link allows.
class RingPass final : public Driver {
 public:
  /// Without a relay, this rank takes no part. `buffer` has room for both messages.
  RingPass(const Exchange& exchange, std::span<std::byte> buffer, NodeId from, NodeId to)
      : exchange_{exchange}, half_bytes_{buffer.size() / 4} {
    if (!exchange.relay) return;
    finished_before_ = exchange.relay->poll();
    const std::array routes{Route{.from = from}, Route{.from = from}, Route{.to = {to}}, Route{.to = {to}}};
    for (const Route& route : routes) {
      exchange.relay->start(buffer.first(half_bytes_), route, exchange.rdma ? 2_MiB : 128_KiB);
      buffer = buffer.subspan(half_bytes_);
    }
  }

  State poll() override {
    if (!exchange_.relay) return State::done;
    const PollEffort effort;
    const std::uint64_t halves = exchange_.relay->poll() - finished_before_;
    if (halves >= 1 && first_half_ == Seconds{}) first_half_ = since(started_);
    if (halves >= 2 && both_halves_ == Seconds{}) both_halves_ = since(started_);
    if (halves == 4) return State::done;
    return exchange_.spins || effort.moved_data() ? State::busy : State::waiting;
  }

  bool drain() override {
    for (Backoff backoff; poll() != State::done;) backoff.pause();
    return true;
  }

  /// At which this node has received, in bytes a second.
  [[nodiscard]] double rate() const {
    // A thread that was held up sees both halves arrive at once.
    const Seconds second_half = std::max(both_halves_ - first_half_, both_halves_ / 4);
    return exchange_.relay ? static_cast<double>(half_bytes_) / second_half.count() : 0;
  }

 private:
  const Exchange& exchange_;
  const std::size_t half_bytes_;
  const Clock::time_point started_ = Clock::now();
  std::uint64_t finished_before_ = 0;
  Seconds first_half_{};
  Seconds both_halves_{};
};

/// Collective over the lane. Tells `from` the rate at which it has sent, and returns this node's.
double pass_rate_back(const Comm& lane, double rate, NodeId from, NodeId to) {
  if (lane.size() == 1) return 0;
  Network& network = lane.network();
  network.send(lane.world_rank_of(from.value()), Tag::probe_answer,
               std::make_shared<const std::string>(packed(rate)));
  Unpacker{network.receive(lane.world_rank_of(to.value()), Tag::probe_answer)}(rate);
  network.flush(Tag::probe_answer);
  return rate;
}

/// Collective over the world.
bool is_worth_timing(Engine& engine, const Exchange& exchange) {
  const Cluster& cluster = engine.job().cluster();
  const Options& options = engine.options();
  const PipelineStats& stats = engine.stats().pipeline;
  if (cluster.nodes() < 3) return false;
  const bool is_shown = cluster.world.is_root() && (options.report || !options.job.quiet);
  const bool was_long = stats.seconds() >= least_timed_run_seconds &&
                        stats.network_bytes >= least_run_to_test_ratio * least_test_bytes;
  // A read that hangs may still write to the pool.
  return cluster.world.any(is_shown) && cluster.world.any(was_long) &&
         cluster.world.all(exchange.lost_slots.empty());
}

/// Collective over the world. The same in all lanes, so that their rates can be compared.
std::uint64_t test_bytes(Comm& world, const Exchange& exchange, const PipelineStats& stats) {
  const auto own_bytes = static_cast<std::uint64_t>(stats.network_rate() * test_message_seconds);
  const std::uint64_t wanted =
      std::clamp(world.reduced(own_bytes, Reduce::max), least_test_bytes, most_test_bytes);
  const std::uint64_t room = world.reduced(exchange.relay ? exchange.pool.size() / 2 : wanted, Reduce::min);
  return std::min(wanted, room) / page_bytes * page_bytes;
}

/// Times messages round a lane. Its calls are collective over the world.
class NicTimer {
 public:
  NicTimer(Job& job, Exchange& exchange, std::uint64_t bytes)
      : job_{job},
        exchange_{exchange},
        lane_{*exchange.comm},
        buffer_{exchange.pool.first(exchange.relay ? 2 * bytes : 0)},
        previous_{(lane_.rank() + lane_.size() - 1) % lane_.size()},
        next_{(lane_.rank() + 1) % lane_.size()} {}

  /// The rate from the previous node. If it is low, either NIC may be at fault.
  [[nodiscard]] double time_one_way() { return time_pass(previous_, next_); }

  /// The rate of this rank's own NIC. Since a slow message may be a neighbour's fault, the best of all that
  /// it has sent counts, or the best of all that it has received if that is less.
  [[nodiscard]] double time_both_ways() {
    for (const auto& [from, to] : {std::pair{previous_, next_}, std::pair{next_, previous_}}) {
      const double rate = time_pass(from, to);
      best_receiving_ = std::max(best_receiving_, rate);
      best_sending_ = std::max(best_sending_, pass_rate_back(lane_, rate, from, to));
    }
    return std::min(best_sending_, best_receiving_);
  }

  /// The mean rate of the lane's other ranks, over this one's.
  [[nodiscard]] double slowdown_of(double rate) {
    const std::uint64_t sum = lane_.reduced(static_cast<std::uint64_t>(rate), Reduce::sum);
    const double mean_of_others = (static_cast<double>(sum) - rate) / std::max(lane_.size() - 1, 1);
    return mean_of_others / std::max(rate, 1.0);
  }

 private:
  [[nodiscard]] double time_pass(NodeId from, NodeId to) {
    RingPass pass{exchange_, buffer_, from, to};
    job_.drive(pass);
    return pass.rate();
  }

  Job& job_;
  const Exchange& exchange_;
  Comm& lane_;
  std::span<std::byte> buffer_;
  NodeId previous_;
  NodeId next_;
  double best_sending_ = 0;
  double best_receiving_ = 0;
};

}  // namespace

void time_nics(Engine& engine, Exchange& exchange) {
  if (!is_worth_timing(engine, exchange)) return;
  Comm& world = engine.job().cluster().world;
  PipelineStats& stats = engine.stats().pipeline;
  NicTimer timer{engine.job(), exchange, test_bytes(world, exchange, stats)};
  // A NIC is at least as fast as the data that it has carried, whatever has held up a short test.
  const double nodes = exchange.comm->size();
  const double proven_rate = stats.network_rate() * (nodes - 1) / nodes;
  const auto is_any_in_doubt = [&](double most_slowdown) {
    const double slowdown = timer.slowdown_of(stats.nic_rate);
    return world.any(slowdown > suspicious_slowdown && slowdown < most_slowdown && stats.may_nic_limit());
  };
  stats.nic_rate = std::max(timer.time_one_way(), proven_rate);
  if (!is_any_in_doubt(HUGE_VAL)) return;
  stats.nic_rate = std::max(timer.time_both_ways(), proven_rate);
  if (is_any_in_doubt(certain_slowdown)) stats.nic_rate = std::max(timer.time_both_ways(), proven_rate);
}

}  // namespace datastage
