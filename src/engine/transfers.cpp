#include "datastage/engine/transfers.hpp"

#include <algorithm>

namespace datastage {
namespace {

/// Three rounds in transit keep the link busy, unless their chunks are smaller than this together.
constexpr std::uint64_t least_transit_bytes = 2_MiB;

}  // namespace

Transfers::Transfers(Job& job, const Exchange& exchange, SlotPool& pool, OrderQueue& orders,
                     PipelineStats& stats)
    : job_{job},
      exchange_{exchange},
      pool_{pool},
      orders_{orders},
      stats_{stats},
      transport_position_{exchange.transport->poll()},
      relay_position_{exchange.relay ? exchange.relay->poll() : 0} {}

void Transfers::add(const Shipment& shipment, const Work& work) {
  const Order& order = shipment.order;
  const NodeId own = exchange_.node();
  forming_.chunks.emplace_back(order, work);
  if (forming_.chunks.size() == 1) forming_.message_bytes = shipment.message_bytes;
  const NodeGroup* const receivers = work.list->receivers_of(order.place);
  if (receivers != nullptr) {
    forming_.route = route_to(*receivers, order.reader, own, rounds_announced_);
    forming_.is_needed = receivers->contains(own);
  }
  // What has been read goes to this node's disk without waiting for the network. If the job is interrupted,
  // the next run forwards it from there and need not read it again.
  const bool is_new_here = order.reader == own && !order.is_forwarded && forming_.is_needed;
  if (is_new_here && exchange_.sizing.grid.nodes() > 1 && !job_.failure().failed())
    start_writing(job_, orders_.slot_of(order.id));
  if (!shipment.ends_round) return;

  forming_.number = rounds_announced_++;
  if (receivers == nullptr || forming_.route) {
    announced_.push_back(std::move(forming_));
  } else {
    done_bytes_ += order.payload_bytes;
  }
  forming_ = {};
}

std::size_t Transfers::poll() {
  std::size_t finished_for_all = 0;
  for (const Round& round : take_finished()) {
    if (!round.route) ++finished_for_all;
    for (const SlotPointer& slot : round.slots) {
      const bool is_own_copy = slot->order.is_forwarded && slot->order.reader == exchange_.node();
      if (round.is_needed && !is_own_copy) start_writing(job_, slot);
      if (!is_local(round)) stats_.network_bytes += slot->chunk.payload_bytes;
      being_written_.push_back(slot);
    }
  }
  free_written_slots();
  while (!is_held_ && !announced_.empty() && !is_link_full() && has_slots_for(announced_.front())) {
    Round& round = announced_.front();
    for (const auto& [order, work] : round.chunks) {
      const bool is_own = order.reader == exchange_.node();
      round.slots.push_back(is_own ? orders_.slot_of(order.id) : pool_.take(order, work));
      if (is_own) orders_.release(order.id);
    }
    start_next();
  }
  return finished_for_all;
}

double Waits::*Transfers::obstacle(bool more_may_come) const {
  if (!announced_.empty()) return is_link_full() ? &Waits::transfer : &Waits::write;
  const bool is_reading_held_back = orders_.has_waiting_orders() && !orders_.is_reading();
  const bool has_nothing_to_send = orders_.ready().empty();
  if (is_reading_held_back && has_nothing_to_send && !being_written_.empty()) return &Waits::write;
  if (orders_.is_reading() && has_nothing_to_send) return &Waits::read;
  if (!in_transit_.empty()) return &Waits::transfer;
  // The link is idle, so the next round waits for the read of some node.
  return more_may_come || being_written_.empty() ? &Waits::read : &Waits::write;
}

bool Transfers::is_link_full() const {
  if (in_transit_.size() >= exchange_.transport->depth()) return true;
  std::uint64_t bytes = 0;
  for (const Round& round : in_transit_) bytes += round.slots.front()->chunk.bytes();
  return in_transit_.size() >= 3 && bytes >= least_transit_bytes;
}

bool Transfers::has_slots_for(const Round& round) const {
  const auto arrives = [&](const auto& chunk) { return chunk.first.reader != exchange_.node(); };
  return std::cmp_greater_equal(pool_.free_slots(), std::ranges::count_if(round.chunks, arrives));
}

void Transfers::start_next() {
  Round& round = in_transit_.emplace_back(std::move(announced_.front()));
  announced_.pop_front();
  rounds_started_ = round.number + 1;
  if (!round.route) {
    std::vector<ChunkBuffer> buffers;
    for (const SlotPointer& slot : round.slots) buffers.push_back(slot->buffer());
    exchange_.transport->start(buffers, round.message_bytes);
    round.position = ++transport_position_;
  } else if (!is_local(round)) {
    const Slot& slot = *round.slots.front();
    exchange_.relay->start(slot.bytes.first(slot.chunk.bytes()), *round.route, round.message_bytes);
    round.position = ++relay_position_;
  }
  job_.wake();
}

std::vector<Transfers::Round> Transfers::take_finished() {
  std::vector<Round> finished;
  if (in_transit_.empty()) return finished;
  const std::uint64_t gathered = exchange_.transport->poll();
  const std::uint64_t relayed = exchange_.relay ? exchange_.relay->poll() : 0;
  while (!in_transit_.empty() &&
         in_transit_.front().position <= (in_transit_.front().route ? relayed : gathered)) {
    finished.push_back(std::move(in_transit_.front()));
    in_transit_.pop_front();
  }
  return finished;
}

void Transfers::free_written_slots() {
  disk_.advance(
      std::ranges::any_of(being_written_, [](const auto& slot) { return slot->has_begun_writing; }));
  std::vector<SlotPointer> unfinished;
  for (SlotPointer& slot : being_written_) {
    if (slot->unfinished_writes > 0) {
      unfinished.push_back(std::move(slot));
      continue;
    }
    pool_.give_back(*slot);
    done_bytes_ += slot->chunk.payload_bytes;
    if (slot->has_begun_writing) disk_.add(slot->chunk.payload_bytes);
  }
  being_written_ = std::move(unfinished);
}

// MPI's collectives cannot be cancelled, so each rank joins the rounds that others have begun, one at a time.
void Transfers::complete_rounds(std::uint64_t rounds) {
  Backoff backoff;
  while (true) {
    for ((void)take_finished(); !in_transit_.empty(); (void)take_finished()) backoff.pause();
    if (announced_.empty() || announced_.front().number >= rounds) return;
    pool_.reclaim_all();
    Round& round = announced_.front();
    for (const auto& [order, work] : round.chunks) round.slots.push_back(pool_.take(order, work));
    start_next();
  }
}

}  // namespace datastage
