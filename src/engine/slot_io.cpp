#include "datastage/engine/slot_io.hpp"

#include "datastage/sys/file.hpp"

namespace datastage {
namespace {

using ExtentWork = std::function<void(const Slot&, std::span<const PlacedExtent>)>;

/// Cuts a slot's extents into at most `most_tasks` tasks, which count themselves off in `unfinished`.
void submit_tasks(Job& job, ThreadPool& threads, const SlotPointer& slot,
                  std::atomic<std::size_t>& unfinished, std::size_t most_tasks, const ExtentWork& work) {
  const std::span<const PlacedExtent> extents = slot->chunk.extents;
  const std::size_t per_task = divide_up(extents.size(), most_tasks);
  unfinished = divide_up(extents.size(), per_task);
  for (std::size_t at = 0; at < extents.size(); at += per_task) {
    const auto some = extents.subspan(at, std::min(per_task, extents.size() - at));
    threads.submit([&job, &unfinished, work, slot, some] {
      work(*slot, some);
      if (--unfinished == 0) job.wake();
    });
  }
}

}  // namespace

void start_reading(Job& job, ChunkIo& io, const SlotPointer& slot) {
  const auto read = [&job, &io](const Slot& target, std::span<const PlacedExtent> extents) {
    job.failure().capture([&] {
      io.read(target.chunk, extents, target.bytes);
      // If the job has failed meanwhile, no round will come. The next run can still use these bytes.
      if (job.failure().failed()) io.write(target.chunk, extents, target.bytes);
    });
  };
  submit_tasks(job, job.threads(), slot, slot->unfinished_reads, divide_up(job.threads().max_threads(), 2),
               read);
}

void start_writing(Job& job, ChunkIo& io, const SlotPointer& slot) {
  if (slot->has_begun_writing) return;
  slot->has_begun_writing = true;
  const auto write = [&job, &io](const Slot& source, std::span<const PlacedExtent> extents) {
    job.failure().capture_always([&] { io.write(source.chunk, extents, source.bytes); });
  };
  submit_tasks(job, job.workers().writers, slot, slot->unfinished_writes,
               divide_up(slot->chunk.bytes(), 1_MiB), write);
}

}  // namespace datastage
