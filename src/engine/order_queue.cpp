#include "datastage/engine/order_queue.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "datastage/sys/activity.hpp"

namespace datastage {
namespace {

/// A node's reads in flight are at most this fraction of its part of the way to the nearer end of the work.
constexpr std::uint64_t read_taper = 4;
/// While a read is outstanding, further ones start at this many bytes a second, or twice the rate so far.
constexpr double least_read_ramp = 2048_MiB;
/// Chunks that are read early ride out a pause of the storage. The kernel must first clear their pages, so
/// the reserve covers this long a pause and no more, and is built up at a few percent of one CPU.
constexpr double reserve_seconds = 2;
constexpr double reserve_bytes_per_second = 128_MiB;

bool is_from_source(const SlotPointer& slot) { return !slot->order.is_forwarded; }

}  // namespace

OrderQueue::~OrderQueue() {
  for (const SlotPointer& slot : reading_) exchange_.lost_slots.push_back(slot->offset);
}

void OrderQueue::add(const Order& order, const Work& work) { waiting_.emplace_back(order, work); }

void OrderQueue::withdraw(std::uint64_t order) {
  std::erase_if(waiting_, [&](const auto& waiting) { return waiting.first.id == order; });
  for (const SlotPointer& slot : reading_) {
    if (slot->order.id == order) slot->is_withdrawn = true;
  }
  if (const auto needless = ready_.extract(order)) pool_.give_back(*needless.mapped());
}

void OrderQueue::recall() {
  for (const auto& [order, work] : waiting_) {
    if (!order.is_forwarded) receipts.push_back({.kind = Receipt::Kind::returned, .order = order.id});
  }
  std::erase_if(waiting_, [](const auto& waiting) { return !waiting.first.is_forwarded; });
}

void OrderQueue::collect() {
  source_.advance(std::ranges::any_of(reading_, is_from_source));
  std::vector<SlotPointer> unfinished;
  for (SlotPointer& slot : reading_) {
    // A read that has failed the job has finished too. That is recorded first, and so is looked at second.
    if (slot->unfinished_reads > 0 || job_.failure().failed()) {
      unfinished.push_back(std::move(slot));
    } else {
      finish(slot);
    }
  }
  reading_ = std::move(unfinished);
}

void OrderQueue::finish(const SlotPointer& slot) {
  has_read_any_ = true;
  const std::uint64_t id = slot->order.id;
  if (slot->read_error && !slot->work.list->is_optional()) errors_.emplace(id, *slot->read_error);
  if (is_from_source(slot) && !slot->has_failed && !slot->is_withdrawn) {
    source_.add(slot->chunk.payload_bytes);
    stats_.source_blocks += slot->chunk.digest_count;
    read_seconds_ = since(slot->taken).count();
  }
  if (slot->has_failed || slot->is_withdrawn) {
    pool_.give_back(*slot);
  } else {
    ready_[id] = slot;
  }
  receipts.push_back({.kind = slot->has_failed ? Receipt::Kind::failed : Receipt::Kind::read, .order = id});
}

void OrderQueue::start_reads(const Downstream& downstream) {
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    const std::size_t own_slots = reading_.size() + ready_.size() + exchange_.lost_slots.size();
    const bool has_room = pool_.free_slots() > 0 && own_slots < exchange_.sizing.read_ahead_slots();
    if (!has_room || has_read_enough(downstream)) return;
    const auto& [order, work] = *next;
    if (is_storage_busy(order, downstream)) {
      // What this node forwards does not wait for a source that hangs.
      const bool is_forwarded = order.is_forwarded;
      next = std::find_if(next, waiting_.end(),
                          [&](const auto& other) { return !is_forwarded && other.first.is_forwarded; });
      continue;
    }
    reading_.push_back(pool_.take(order, work));
    start_reading(job_, reading_.back(), may_fail_);
    next = waiting_.erase(next);
  }
}

bool OrderQueue::has_read_enough(const Downstream& downstream) const {
  const std::size_t width = exchange_.sizing.grid.width();
  const std::size_t chunks = ready_.size() + downstream.being_written.size() / width;
  std::uint64_t bytes = 0;
  for (const SlotPointer& slot : downstream.being_written) bytes += slot->chunk.payload_bytes / width;
  for (const auto& [id, slot] : ready_) bytes += slot->chunk.payload_bytes;
  const double reserve_bytes =
      std::min(downstream.own_rate * reserve_seconds, since(started_).count() * reserve_bytes_per_second);
  return chunks > 2 && static_cast<double>(bytes) > reserve_bytes;
}

bool OrderQueue::is_storage_busy(const Order& next, const Downstream& downstream) const {
  std::size_t chunks = 0;
  std::size_t tasks = 0;
  std::uint64_t bytes = 0;
  Seconds oldest{};
  for (const SlotPointer& slot : reading_) {
    if (slot->order.is_forwarded != next.is_forwarded) continue;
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
  if (!has_read_any_ && next.bytes_from_edge != Order::far_from_edge) return true;
  if (chunks >= 2) {
    const std::uint64_t bytes_of_other_nodes = bytes * (exchange_.sizing.grid.nodes() - 1);
    if (bytes_of_other_nodes * read_taper > next.bytes_from_edge) return true;
    // More reads only hide latency. Where there is little, they take CPU time and cache from the writers.
    const double ramp = std::max(2 * downstream.own_rate, least_read_ramp);
    if (static_cast<double>(bytes) > oldest.count() * ramp) return true;
  }
  // A queue at the storage must not look like a hang.
  return oldest >= job_.timeout() / 8;
}

void OrderQueue::describe(NodeRates& rates) const {
  rates.source = source_.rate();
  rates.read_seconds = read_seconds_;
  const auto oldest = std::ranges::find_if(reading_, is_from_source);
  rates.overdue_seconds = oldest == reading_.end() ? 0 : since((*oldest)->taken).count();
}

std::optional<std::string> OrderQueue::trouble() const {
  if (!errors_.empty()) return errors_.begin()->second.what();
  if (std::ranges::none_of(reading_, is_from_source)) return std::nullopt;
  const Activity::Call call = Activity::overview().oldest_dispensable;
  if (call.description.empty()) return std::nullopt;
  return fmt::format("no answer for {:.1f} s to {}", call.age.count(), call.description);
}

}  // namespace datastage
