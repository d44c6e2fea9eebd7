#pragma once

#include <deque>

#include "datastage/engine/chunk_io.hpp"
#include "datastage/engine/exchange.hpp"
#include "datastage/model/timing.hpp"

namespace datastage {

/// Runs one lane's plan on one node: read | all-gather | write, all at once.
///
/// A chunk occupies one slot from its read or its arrival until it is written, so no payload is ever copied.
/// This rank's own chunks are read far ahead of their rounds, by a second cursor over the plan.
class Pipeline final : public Driver {
 public:
  Pipeline(Job& job, const Exchange& exchange, const Schedule& schedule, ChunkIo& cargo, Waits& waits);

  State poll() override;
  [[nodiscard]] Progress progress() const override;
  void drain() override;

  /// From its construction to the latest poll.
  [[nodiscard]] Seconds duration() const { return polled_ - started_; }

 private:
  struct Load {
    Chunk chunk;
    std::size_t slot = 0;
    Clock::time_point began = Clock::now();
    std::atomic<std::size_t> reads{0};   ///< Tasks not yet finished.
    std::atomic<std::size_t> writes{0};  ///< Likewise.
    bool is_stored = false;              ///< Its writes have been submitted.
  };
  using Loads = std::vector<std::shared_ptr<Load>>;
  /// Takes some of a chunk's pieces, and its slot. It must not refer to the pipeline, which may be gone as
  /// soon as the last task has counted itself off.
  using Work = std::function<void(const Chunk&, std::span<const PlacedExtent>, std::span<std::byte>)>;

  [[nodiscard]] std::shared_ptr<Load> occupy_slot(Chunk chunk);
  void submit(ThreadPool& threads, const Work& work, const std::shared_ptr<Load>& load,
              std::atomic<std::size_t>& unfinished, std::size_t most_tasks);
  void read(const std::shared_ptr<Load>& load);
  void store(const std::shared_ptr<Load>& load);
  void store_own(const std::shared_ptr<Load>& load);
  /// This node's part of what the lane has moved, in bytes a second.
  [[nodiscard]] double own_rate() const;
  [[nodiscard]] bool has_read_enough() const;
  [[nodiscard]] bool storage_is_busy() const;
  void read_ahead();
  [[nodiscard]] bool link_is_full() const;
  void start_rounds();
  void start(Loads loads);
  void collect();

  Job& job_;
  const Exchange& conveyor_;
  ChunkIo& cargo_;
  Waits& waits_;

  Schedule planner_;
  Schedule scout_;
  bool scouting_ = true;
  bool has_read_ = false;
  Round next_round_;
  std::vector<std::size_t> free_slots_;
  std::deque<std::shared_ptr<Load>> read_ahead_;
  std::deque<Loads> in_transit_;
  Loads being_written_;
  std::uint64_t rounds_started_ = 0;
  std::uint64_t done_bytes_ = 0;
  double Waits::*waiting_for_ = &Waits::read;
  const Clock::time_point started_ = Clock::now();
  Clock::time_point polled_ = started_;
};

}  // namespace datastage
