#pragma once

#include <deque>

#include "datastage/engine/read_ahead.hpp"
#include "datastage/model/timing.hpp"

namespace datastage {

/// Runs one lane's schedule on one node. Reading, exchanging and writing all go on at once.
class Pipeline final : public Driver {
 public:
  Pipeline(Job& job, const Exchange& exchange, const Schedule& schedule, ChunkIo& io, Waits& waits);

  State poll() override;
  [[nodiscard]] Progress progress() const override;
  bool drain() override;

  /// From its construction to the latest poll.
  [[nodiscard]] Seconds duration() const { return polled_ - started_; }

 private:
  using RoundSlots = std::vector<SlotPointer>;

  [[nodiscard]] bool is_link_full() const;
  /// The member of Waits for what keeps the next round from starting, or null if it can start.
  [[nodiscard]] double Waits::*next_obstacle() const;
  void start_rounds();
  void start(RoundSlots slots);
  void write_arrived_rounds();
  void free_written_slots();

  Job& job_;
  const Exchange& exchange_;
  ChunkIo& io_;
  Waits& waits_;
  Schedule schedule_;
  SlotPool pool_{exchange_};
  ReadAhead read_ahead_{job_, exchange_, schedule_, pool_, io_};

  Round next_round_;
  std::deque<RoundSlots> in_transit_;
  std::vector<SlotPointer> being_written_;
  std::uint64_t rounds_started_ = 0;  ///< On the transport, which earlier pipelines may have used.
  std::uint64_t done_bytes_ = 0;

  double Waits::*waiting_for_ = &Waits::read;
  const Clock::time_point started_ = Clock::now();
  Clock::time_point polled_ = started_;
};

}  // namespace datastage
