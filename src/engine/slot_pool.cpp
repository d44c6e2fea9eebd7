#include "datastage/engine/slot_pool.hpp"

#include "datastage/sys/activity.hpp"
#include "datastage/sys/assert.hpp"
#include "datastage/sys/file.hpp"

#include <algorithm>

namespace datastage {
namespace {

using ExtentTask = std::function<void(Slot&, ChunkIo::Extents)>;

/// Cuts a slot's extents into at most `most_tasks` tasks, which count themselves off in `unfinished`.
void submit_tasks(Job& job, ThreadPool& threads, const SlotPointer& slot,
                  std::atomic<std::size_t>& unfinished, std::size_t most_tasks, const ExtentTask& task) {
  const ChunkIo::Extents extents = slot->chunk.extents;
  const std::size_t per_task = divide_up(extents.size(), most_tasks);
  unfinished = divide_up(extents.size(), per_task);
  for (std::size_t at = 0; at < extents.size(); at += per_task) {
    const auto some = extents.subspan(at, std::min(per_task, extents.size() - at));
    threads.submit([&job, &unfinished, task, slot, some] {
      task(*slot, some);
      if (--unfinished == 0) job.wake();
    });
  }
}

/// A file that has changed, or that differs between nodes, has no errno. No other node may hide that.
bool may_be_fault_of_client(const Error& error) {
  return error.status() == Exit::source && error.code() != 0;
}

void read_from_source(Slot& slot, ChunkIo::Extents extents, bool may_fail) {
  std::optional<Activity::Dispensable> dispensable;
  if (may_fail) dispensable.emplace();
  try {
    slot.work.io->read(slot.chunk, extents, slot.bytes);
  } catch (const Error& error) {
    const bool is_excused = slot.is_withdrawn || slot.work.list->is_optional();
    if (!is_excused && !(may_fail && may_be_fault_of_client(error))) throw;
    slot.note_read_failure(error);
  }
}

}  // namespace

void Slot::note_read_failure(std::optional<Error> error) {
  const bool had_failed = has_failed.exchange(true);
  if (!had_failed) read_error = std::move(error);
}

SlotPool::SlotPool(const Exchange& exchange) : exchange_{exchange} { reclaim_all(); }

SlotPointer SlotPool::take(const Order& order, const Work& work) {
  ensure(!free_offsets_.empty(), "a slot is free");
  auto slot = std::make_shared<Slot>();
  slot->order = order;
  slot->work = work;
  ChunkPlace place = order.place;
  slot->chunk = work.list->cut(place);
  ensure(slot->chunk.payload_bytes == order.payload_bytes, "all nodes cut a chunk alike");
  ensure(slot->chunk.bytes() <= exchange_.sizing.slot_bytes, "a chunk fits its slot");
  slot->offset = free_offsets_.back();
  slot->bytes = exchange_.pool.subspan(slot->offset, exchange_.sizing.slot_bytes);
  free_offsets_.pop_back();
  return slot;
}

void SlotPool::reclaim_all() {
  free_offsets_.clear();
  for (std::size_t number = exchange_.sizing.slots; number > 0; --number) {
    const std::size_t offset = (number - 1) * exchange_.sizing.slot_bytes;
    if (std::ranges::count(exchange_.lost_slots, offset) == 0) free_offsets_.push_back(offset);
  }
}

void start_reading(Job& job, const SlotPointer& slot, bool may_fail) {
  const auto read = [&job, may_fail](Slot& target, ChunkIo::Extents extents) {
    if (target.is_withdrawn || target.has_failed) return;
    job.failure().capture([&] {
      ChunkIo& io = *target.work.io;
      if (target.order.is_forwarded) {
        if (!io.forward(target.chunk, extents, target.bytes)) target.note_read_failure(std::nullopt);
        return;
      }
      read_from_source(target, extents, may_fail);
      // If the job has failed meanwhile, no round will come. The next run can still use these bytes.
      const bool is_worth_keeping = job.failure().failed() && !target.has_failed && !target.is_withdrawn;
      if (is_worth_keeping) io.write(target.chunk, extents, target.bytes, target.order.reader);
    });
  };
  ThreadPool& threads = slot->order.is_forwarded ? job.threads() : job.workers().readers;
  submit_tasks(job, threads, slot, slot->unfinished_reads, divide_up(threads.max_threads(), 2), read);
}

void start_writing(Job& job, const SlotPointer& slot) {
  if (slot->has_begun_writing) return;
  slot->has_begun_writing = true;
  const auto write = [&job](Slot& source, ChunkIo::Extents extents) {
    job.failure().capture_always(
        [&] { source.work.io->write(source.chunk, extents, source.bytes, source.order.reader); });
  };
  submit_tasks(job, job.workers().writers, slot, slot->unfinished_writes,
               divide_up(slot->chunk.bytes(), 1_MiB), write);
}

}  // namespace datastage
