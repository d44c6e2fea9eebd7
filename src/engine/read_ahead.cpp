#include "datastage/engine/read_ahead.hpp"

#include <algorithm>

#include "datastage/sys/activity.hpp"

namespace datastage {
namespace {

/// A node's reads in flight are at most this fraction of its part of the way to the nearer end of the
/// schedule.
constexpr std::uint64_t read_taper = 4;
/// While a read is outstanding, further ones start at this many bytes a second, or twice the rate so far.
constexpr double least_read_ramp = 2048_MiB;
/// Chunks that are read early ride out a pause of the storage. The kernel must first clear their pages, so
/// the reserve covers this long a pause and no more, and is built up at a few percent of one CPU.
constexpr double reserve_seconds = 2;
constexpr double reserve_bytes_per_second = 128_MiB;

}  // namespace

void ReadAhead::poll(const Downstream& downstream) {
  const auto has_room = [&] {
    return pool_.free_slots() > 0 && slots_.size() < exchange_.sizing.read_ahead_slots();
  };
  while (!is_at_end_ && has_room() && !has_read_enough(downstream) && !is_storage_busy(downstream)) {
    Round round = cursor_.next();
    is_at_end_ = round.empty();
    const auto own = std::ranges::find(round, exchange_.node, &Chunk::reader);
    if (own == round.end()) continue;
    slots_.push_back(pool_.take(std::move(*own)));
    start_reading(job_, io_, slots_.back());
  }
  for (const SlotPointer& slot : slots_) write_early(slot);
}

// A read that failed has finished too. The failure is recorded before the read is counted off, so it is
// looked at afterwards.
bool ReadAhead::has_read_next() const {
  return has_begun_next() && slots_.front()->unfinished_reads == 0 && !job_.failure().failed();
}

SlotPointer ReadAhead::take_next() {
  SlotPointer slot = std::move(slots_.front());
  slots_.pop_front();
  write_early(slot);
  has_delivered_ = true;
  return slot;
}

// What has been read goes to this node's disk without waiting for the network. If the job is interrupted, the
// next run forwards it from there and need not read it again.
void ReadAhead::write_early(const SlotPointer& slot) {
  const bool is_read = slot->unfinished_reads == 0 && !job_.failure().failed();
  if (is_read && exchange_.sizing.grid.nodes() > 1) start_writing(job_, io_, slot);
}

double ReadAhead::own_rate(const Downstream& downstream) const {
  return static_cast<double>(downstream.done_bytes) / exchange_.sizing.grid.nodes() / since(started_).count();
}

bool ReadAhead::has_read_enough(const Downstream& downstream) const {
  const std::size_t width = exchange_.sizing.grid.width();
  std::size_t chunks = downstream.being_written.size() / width;
  std::uint64_t bytes = 0;
  for (const SlotPointer& slot : downstream.being_written) bytes += slot->chunk.payload_bytes / width;
  for (const SlotPointer& slot : slots_) {
    if (slot->unfinished_reads > 0) continue;
    ++chunks;
    bytes += slot->chunk.payload_bytes;
  }
  const double reserve_bytes =
      std::min(own_rate(downstream) * reserve_seconds, since(started_).count() * reserve_bytes_per_second);
  return chunks > 2 && static_cast<double>(bytes) > reserve_bytes;
}

bool ReadAhead::is_storage_busy(const Downstream& downstream) const {
  std::size_t chunks = 0;
  std::size_t tasks = 0;
  std::uint64_t bytes = 0;
  Seconds oldest{};
  for (const SlotPointer& slot : slots_) {
    if (slot->unfinished_reads == 0) continue;
    ++chunks;
    tasks += slot->unfinished_reads;
    bytes += slot->chunk.payload_bytes;
    oldest = std::max(oldest, since(slot->taken));
  }
  if (chunks == 0) return false;
  if (tasks >= 2 * job_.threads().max_threads()) return true;
  // Storage that is saturated serves many reads no faster than a few, but finishes them out of order. That
  // costs nothing in mid-run and delays the first and last rounds, so the reads in flight taper as rounds do,
  // and the very first has the storage to itself.
  if (!has_delivered_ && slots_.front()->unfinished_reads > 0) return true;
  if (chunks >= 2) {
    const std::uint64_t bytes_of_other_nodes = bytes * (exchange_.sizing.grid.nodes() - 1);
    if (bytes_of_other_nodes * read_taper > cursor_.bytes_from_edge()) return true;
    // More reads only hide latency. Where there is little, they take CPU time and cache from the writers.
    const double ramp = std::max(2 * own_rate(downstream), least_read_ramp);
    if (static_cast<double>(bytes) > oldest.count() * ramp) return true;
  }
  // A queue at the storage must not look like a hang.
  const Seconds patience = job_.timeout() / 8;
  return oldest >= patience && Activity::overview().longest >= patience;
}

}  // namespace datastage
