#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "datastage/engine/chunk_io.hpp"
#include "datastage/engine/exchange.hpp"
#include "datastage/job/job.hpp"
#include "datastage/schedule/batch.hpp"
#include "datastage/schedule/read_list.hpp"

namespace datastage {

/// A list, and where its bytes come from and go to.
struct Work {
  std::shared_ptr<const ReadList> list;
  std::shared_ptr<ChunkIo> io;
};

/// A slot of the pool and the chunk in it. The chunk stays there from its read or its arrival until it is
/// written, so no payload is ever copied.
struct Slot {
  /// For any thread. Keeps the first error.
  void note_read_failure(std::optional<Error> error);
  [[nodiscard]] ChunkBuffer buffer() const { return {order.reader, offset, chunk.bytes()}; }

  Order order;
  Work work;
  Chunk chunk;
  std::size_t offset = 0;  ///< In the pool.
  std::span<std::byte> bytes;
  Clock::time_point taken = Clock::now();

  std::atomic<std::size_t> unfinished_reads{0};
  std::atomic<std::size_t> unfinished_writes{0};
  std::atomic<bool> has_failed{false};
  std::optional<Error> read_error;  ///< To be looked at once no read is unfinished.
  std::atomic<bool> is_withdrawn{false};
  bool has_begun_writing = false;
};

/// The tasks that read or write a slot share it with the main thread.
using SlotPointer = std::shared_ptr<Slot>;

/// Hands out the slots of an Exchange. For the main thread.
class SlotPool {
 public:
  explicit SlotPool(const Exchange& exchange);

  [[nodiscard]] std::size_t free_slots() const { return free_offsets_.size(); }
  /// Cuts the order's chunk, and gives it a slot.
  [[nodiscard]] SlotPointer take(const Order& order, const Work& work);
  void give_back(const Slot& slot) { free_offsets_.push_back(slot.offset); }
  /// For when nobody looks at the bytes any more.
  void reclaim_all();

 private:
  const Exchange& exchange_;
  /// The slot that was freed last is taken first: its pages exist already, and may still be in cache.
  std::vector<std::size_t> free_offsets_;
};

// Reading and writing slots on the job's threads. Both calls return at once, and wake the job when the slot's
// count of unfinished tasks reaches 0. A task that fails has finished too.

/// If `may_fail`, an error that another node might not have is kept in the slot, and does not fail the job.
void start_reading(Job& job, const SlotPointer& slot, bool may_fail);
/// Does nothing if it has begun already.
void start_writing(Job& job, const SlotPointer& slot);

}  // namespace datastage
