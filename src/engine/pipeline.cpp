#include "datastage/engine/pipeline.hpp"

#include <algorithm>

#include "datastage/transport/poll_effort.hpp"

namespace datastage {
namespace {

/// Three rounds in transit keep the link busy, unless their chunks are smaller than this together.
constexpr std::uint64_t least_transit_bytes = 2_MiB;

}  // namespace

Pipeline::Pipeline(Job& job, const Exchange& exchange, const Schedule& schedule, ChunkIo& io, Waits& waits)
    : job_{job},
      exchange_{exchange},
      io_{io},
      waits_{waits},
      schedule_{schedule},
      next_round_{schedule_.next()},
      rounds_started_{exchange.transport->poll()} {}

Driver::State Pipeline::poll() {
  const auto now = Clock::now();
  waits_.*waiting_for_ += Seconds{now - polled_}.count();
  polled_ = now;

  const PollEffort effort;
  write_arrived_rounds();
  free_written_slots();
  start_rounds();
  read_ahead_.poll({done_bytes_, being_written_});

  if (!in_transit_.empty()) return exchange_.rdma || effort.moved_data() ? State::busy : State::waiting;
  return next_round_.empty() && being_written_.empty() ? State::done : State::waiting;
}

Progress Pipeline::progress() const {
  if (!job_.cluster().is_on_first_node()) return {};
  return {done_bytes_, schedule_.total_bytes()};
}

bool Pipeline::is_link_full() const {
  if (in_transit_.size() >= exchange_.transport->depth()) return true;
  std::uint64_t bytes = 0;
  for (const RoundSlots& slots : in_transit_) bytes += slots.front()->chunk.bytes();
  return in_transit_.size() >= 3 && bytes >= least_transit_bytes;
}

double Waits::*Pipeline::next_obstacle() const {
  if (next_round_.empty()) return in_transit_.empty() ? &Waits::write : &Waits::transfer;
  if (is_link_full()) return &Waits::transfer;
  const bool contributes =
      std::ranges::find(next_round_, exchange_.node, &Chunk::reader) != next_round_.end();
  const std::size_t slots_held = contributes && read_ahead_.has_begun_next() ? 1 : 0;
  if (pool_.free_slots() + slots_held < next_round_.size()) return &Waits::write;
  if (contributes && !read_ahead_.has_read_next()) return &Waits::read;
  return nullptr;
}

void Pipeline::start_rounds() {
  double Waits::*obstacle = next_obstacle();
  for (; obstacle == nullptr; obstacle = next_obstacle()) {
    RoundSlots slots;
    for (Chunk& chunk : next_round_) {
      slots.push_back(chunk.reader == exchange_.node ? read_ahead_.take_next()
                                                     : pool_.take(std::move(chunk)));
    }
    start(std::move(slots));
  }
  waiting_for_ = obstacle;
}

void Pipeline::start(RoundSlots slots) {
  std::vector<ChunkBuffer> buffers;
  for (const SlotPointer& slot : slots) buffers.push_back(slot->buffer());
  exchange_.transport->start(buffers);
  in_transit_.push_back(std::move(slots));
  ++rounds_started_;
  next_round_ = schedule_.next();
  job_.wake();
}

void Pipeline::write_arrived_rounds() {
  const std::uint64_t unfinished = rounds_started_ - exchange_.transport->poll();
  while (in_transit_.size() > unfinished) {
    for (const SlotPointer& slot : in_transit_.front()) {
      start_writing(job_, io_, slot);
      being_written_.push_back(slot);
    }
    in_transit_.pop_front();
  }
}

void Pipeline::free_written_slots() {
  std::vector<SlotPointer> unfinished;
  for (SlotPointer& slot : being_written_) {
    if (slot->unfinished_writes > 0) {
      unfinished.push_back(std::move(slot));
    } else {
      pool_.give_back(*slot);
      done_bytes_ += slot->chunk.payload_bytes;
    }
  }
  being_written_ = std::move(unfinished);
}

// MPI's collectives cannot be cancelled, so each rank joins the rounds that others have begun, one at a time.
bool Pipeline::drain() {
  const std::uint64_t most_started = job_.cluster().lane_comm->reduced(rounds_started_, Reduce::max);
  if (exchange_.transport->abandon()) return false;
  Backoff backoff;
  while (true) {
    while (exchange_.transport->poll() < rounds_started_) backoff.pause();
    if (rounds_started_ >= most_started || next_round_.empty()) return true;
    pool_.reclaim_all();
    RoundSlots slots;
    for (Chunk& chunk : next_round_) slots.push_back(pool_.take(std::move(chunk)));
    start(std::move(slots));
  }
}

}  // namespace datastage
