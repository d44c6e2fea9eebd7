#pragma once

#include <deque>

#include "datastage/engine/slot_io.hpp"
#include "datastage/schedule/schedule.hpp"

namespace datastage {

/// Reads this rank's chunks far ahead of their rounds, with a cursor of its own over the schedule. It decides
/// how many reads are in flight, and how much lies ready. For the main thread.
class ReadAhead {
 public:
  /// How the rest of the pipeline is doing.
  struct Downstream {
    std::uint64_t done_bytes = 0;
    std::span<const SlotPointer> being_written;
  };

  ReadAhead(Job& job, const Exchange& exchange, const Schedule& schedule, SlotPool& pool, ChunkIo& io)
      : job_{job}, exchange_{exchange}, pool_{pool}, io_{io}, cursor_{schedule} {}

  void poll(const Downstream& downstream);

  /// Whether this rank's next chunk has its slot.
  [[nodiscard]] bool has_begun_next() const { return !slots_.empty(); }
  [[nodiscard]] bool has_read_next() const;
  [[nodiscard]] SlotPointer take_next();

 private:
  void write_early(const SlotPointer& slot);
  /// This node's part of what the lane has moved, in bytes a second.
  [[nodiscard]] double own_rate(const Downstream& downstream) const;
  [[nodiscard]] bool has_read_enough(const Downstream& downstream) const;
  [[nodiscard]] bool is_storage_busy(const Downstream& downstream) const;

  Job& job_;
  const Exchange& exchange_;
  SlotPool& pool_;
  ChunkIo& io_;
  Schedule cursor_;
  std::deque<SlotPointer> slots_;  ///< In the order of their rounds.
  bool is_at_end_ = false;
  bool has_delivered_ = false;
  const Clock::time_point started_ = Clock::now();
};

}  // namespace datastage
