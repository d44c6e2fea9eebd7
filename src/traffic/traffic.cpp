#include "datastage/traffic/traffic.hpp"

#include <fmt/core.h>

#include "datastage/sys/file.hpp"
#include "datastage/sys/hash.hpp"
#include "datastage/sys/pack.hpp"
#include "datastage/transport/poll_effort.hpp"

namespace datastage {
namespace {

using TrafficWord = std::uint64_t;

/// A parcel is an arithmetic sequence, which is made and checked at the speed of memory.
constexpr TrafficWord pattern_step = 0x9e3779b97f4a7c15;

void fill_pattern(std::span<TrafficWord> words, TrafficWord value) {
  for (TrafficWord& word : words) word = value += pattern_step;
}

bool holds_pattern(std::span<const TrafficWord> words, TrafficWord value) {
  TrafficWord difference = 0;
  for (const TrafficWord word : words) difference |= word ^ (value += pattern_step);
  return difference == 0;
}

}  // namespace

/// Takes each round through generate | all-gather | check, several rounds at once.
class TrafficLink::Flow final : public Driver {
 public:
  Flow(Job& job, TrafficLink& link, std::uint64_t bytes, Waits& waits)
      : job_{job},
        link_{link},
        waits_{waits},
        words_{divide_up(bytes, sizeof(TrafficWord))},
        width_{link.columns_.size()},
        parcels_{std::min(words_, round_up(divide_up(bytes, link.sizing_.chunk_bytes), width_))},
        rounds_{divide_up(parcels_, width_)},
        first_round_{link.rounds_started_},
        tasks_(link.bays_) {}

  [[nodiscard]] Seconds duration() const { return polled_ - start_; }

  State poll() override {
    waits_.*waiting_for_ += since(std::exchange(polled_, Clock::now()));
    const PollEffort effort;
    const std::uint64_t before = generated_ + started() + arrived_ + checked_;
    for (const auto finished = link_.transport_->poll() - first_round_; arrived_ < finished; ++arrived_) {
      submit(arrived_, false);
    }
    while (checked_ < arrived_ && idle(checked_)) ++checked_;
    while (generated_ < std::min(rounds_, checked_ + link_.bays_)) submit(generated_++, true);
    const auto has_room = [&] { return started() - arrived_ < link_.transport_->depth(); };
    while (started() < generated_ && has_room() && idle(started()) && !job_.failed()) start_round();

    waiting_for_ = started() > arrived_     ? &Waits::transfer
                   : started() < generated_ ? &Waits::read
                                            : &Waits::write;
    if (checked_ == rounds_) return State::done;
    const bool advanced = generated_ + started() + arrived_ + checked_ != before;
    return advanced || (started() > arrived_ && (link_.spin_ || effort.moved_data())) ? State::busy
                                                                                      : State::waiting;
  }

  [[nodiscard]] Progress progress() const override {
    if (link_.node_ != 0) return {};
    return {first_word(std::min(parcels_, checked_ * width_)) * sizeof(TrafficWord),
            words_ * sizeof(TrafficWord)};
  }

  void drain() override {
    // Groups differ, but every group's rounds are finite: each rank goes as far as the furthest of all.
    const std::uint64_t target = std::min(rounds_, job_.cluster().world.reduced(started(), Reduce::max));
    if (link_.transport_->abandon()) return;
    for (Backoff backoff; link_.transport_->poll() - first_round_ < target; backoff.pause()) {
      if (link_.transport_->poll() == link_.rounds_started_ && started() < target) start_round();
    }
  }

 private:
  [[nodiscard]] std::uint64_t started() const { return link_.rounds_started_ - first_round_; }
  [[nodiscard]] bool idle(std::uint64_t round) const { return tasks_[round % link_.bays_] == 0; }
  [[nodiscard]] std::uint64_t first_word(std::uint64_t parcel) const {
    return parcel == 0 ? 0 : parcel * (words_ / parcels_) + std::min(parcel, words_ % parcels_);
  }

  [[nodiscard]] std::vector<Parcel> parcels_of(std::uint64_t round) const {
    std::vector<Parcel> parcels;
    for (std::size_t column = 0; column < width_ && round * width_ + column < parcels_; ++column) {
      const std::uint64_t number = round * width_ + column;
      const std::vector<int>& nodes = link_.columns_[column];
      parcels.push_back({nodes[round % nodes.size()],
                         (round % link_.bays_ * width_ + column) * link_.sizing_.chunk_bytes,
                         (first_word(number + 1) - first_word(number)) * sizeof(TrafficWord)});
    }
    return parcels;
  }

  void start_round() {
    link_.transport_->start(parcels_of(started()));
    ++link_.rounds_started_;
  }

  /// Generates this node's parcel of a round, or checks the others'.
  void submit(std::uint64_t round, bool generate) {
    for (const Parcel& parcel : parcels_of(round)) {
      if ((parcel.node == link_.node_) != generate) continue;
      const std::span words{reinterpret_cast<TrafficWord*>(&link_.pool_[parcel.offset]),
                            parcel.bytes / sizeof(TrafficWord)};
      // No two parcels are alike, so one that is stale or misplaced does not pass.
      const Digest seed = digest_of(packed(first_round_ + round, parcel.node, job_.cluster().local_rank));
      auto& tasks = tasks_[round % link_.bays_];
      ++tasks;
      workers_.submit([this, &tasks, words, seed, generate] {
        job_.capture([&] {
          if (generate) return fill_pattern(words, seed);
          if (!holds_pattern(words, seed))
            throw Error{Exit::transport, "generated data was damaged in transit"};
        });
        if (--tasks == 0) job_.wake();
      });
    }
  }

  Job& job_;
  TrafficLink& link_;
  Waits& waits_;
  const std::uint64_t words_;
  const std::uint64_t width_;
  const std::uint64_t parcels_;
  const std::uint64_t rounds_;
  const std::uint64_t first_round_;
  std::uint64_t generated_ = 0;
  std::uint64_t arrived_ = 0;
  std::uint64_t checked_ = 0;
  std::vector<std::atomic<std::size_t>> tasks_;  ///< Unfinished, by bay.
  Seconds Waits::*waiting_for_ = &Waits::read;
  const Clock::time_point start_ = Clock::now();
  Clock::time_point polled_ = start_;
  ThreadPool workers_{std::clamp<std::size_t>(usable_cpus(), 1, 8)};  // Last, so that its threads end first.
};

TrafficLink::TrafficLink(std::unique_ptr<Transport> transport, const Sizing& sizing, int node, bool spin)
    : transport_{std::move(transport)},
      sizing_{sizing},
      node_{node},
      spin_{spin},
      bays_{std::min(sizing.slots / sizing.grid.width(), transport_->depth() + 2)},
      pool_{transport_->allocate(bays_ * sizing.grid.width() * sizing.chunk_bytes, sizing.chunk_bytes)},
      columns_(sizing.grid.width()) {
  for (int member = 0; member < sizing.grid.nodes(); ++member) {
    columns_[sizing.grid.column_of(member)].push_back(member);
  }
}

Seconds TrafficLink::carry(Job& job, std::uint64_t bytes, Waits& waits) {
  Flow flow{job, *this, bytes, waits};
  job.drive(flow);
  return flow.duration();
}

void network_only(Job& job, const Options& options, const MakeTransport& make_transport, bool rdma,
                  Tally& tally) {
  const Cluster& cluster = job.cluster();
  const Sizing sizing = size_buffers(options.memory_bytes, options.read_bytes, cluster.lane->size());
  TrafficLink link{make_transport(sizing.grid), sizing, cluster.lane->rank(), rdma};
  tally.bytes = options.network_bytes;
  job.enter_phase("move");
  job.guard([&] {
    link.carry(job, cluster.carries() ? divide_up(tally.bytes, cluster.lanes) : 0, tally.waits);
    job.enter_phase("close");
    link.close();
  });
  tally.moved_bytes = tally.bytes;
}

}  // namespace datastage
