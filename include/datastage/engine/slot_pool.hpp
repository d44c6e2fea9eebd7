#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "datastage/engine/exchange.hpp"
#include "datastage/schedule/chunk.hpp"
#include "datastage/sys/clock.hpp"

namespace datastage {

/// A slot of the pool and the chunk in it. The chunk stays there from its read or its arrival until it is
/// written, so no payload is ever copied.
struct Slot {
  Chunk chunk;
  std::size_t offset = 0;  ///< In the pool.
  std::span<std::byte> bytes;
  Clock::time_point taken = Clock::now();
  std::atomic<std::size_t> unfinished_reads{0};
  std::atomic<std::size_t> unfinished_writes{0};
  bool has_begun_writing = false;

  [[nodiscard]] ChunkBuffer buffer() const { return {chunk.reader, offset, chunk.bytes()}; }
};

/// The tasks that read or write a slot share it with the main thread.
using SlotPointer = std::shared_ptr<Slot>;

/// Hands out the slots of an Exchange. For the main thread.
class SlotPool {
 public:
  explicit SlotPool(const Exchange& exchange) : exchange_{exchange} { reclaim_all(); }

  [[nodiscard]] std::size_t free_slots() const { return free_offsets_.size(); }
  [[nodiscard]] SlotPointer take(Chunk chunk);
  void give_back(const Slot& slot) { free_offsets_.push_back(slot.offset); }
  /// For when nobody looks at the bytes any more.
  void reclaim_all();

 private:
  const Exchange& exchange_;
  /// The slot that was freed last is taken first: its pages exist already, and may still be in cache.
  std::vector<std::size_t> free_offsets_;
};

}  // namespace datastage
