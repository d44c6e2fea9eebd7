#include "datastage/engine/pipeline.hpp"

#include "datastage/transport/poll_effort.hpp"

namespace datastage {
namespace {

/// A node's reads in flight are at most this fraction of its part of the way to the nearer end of the plan.
constexpr std::uint64_t read_taper = 4;
/// While a read is outstanding, further ones start at this many bytes a second, or twice the rate so far.
constexpr double least_read_ramp = 2048_MiB;
/// Chunks that are read early ride out a pause of the storage. The kernel must first clear their pages, so
/// the reserve covers this long a pause and no more, and is built up at a few percent of one CPU.
constexpr double reserve_seconds = 2;
constexpr double reserve_bytes_per_second = 128_MiB;
/// Three rounds in transit keep the link busy, unless their chunks are smaller than this together.
constexpr std::uint64_t least_transit_bytes = 2_MiB;

}  // namespace

Pipeline::Pipeline(Job& job, const Exchange& exchange, const Schedule& schedule, ChunkIo& cargo, Waits& waits)
    : job_{job},
      conveyor_{exchange},
      cargo_{cargo},
      waits_{waits},
      planner_{schedule},
      scout_{schedule},
      next_round_{planner_.next()},
      rounds_started_{exchange.transport->poll()} {
  for (std::size_t slot = exchange.sizing.slots; slot > 0;) free_slots_.push_back(--slot);
}

Driver::State Pipeline::poll() {
  waits_.*waiting_for_ += since(std::exchange(polled_, Clock::now())).count();
  const PollEffort effort;
  collect();
  start_rounds();
  read_ahead();
  for (const auto& load : read_ahead_) store_own(load);
  if (in_transit_.empty()) {
    return next_round_.empty() && being_written_.empty() ? State::done : State::waiting;
  }
  return conveyor_.rdma || effort.moved_data() ? State::busy : State::waiting;
}

Progress Pipeline::progress() const {
  return job_.cluster().node == 0 ? Progress{done_bytes_, planner_.total_bytes()} : Progress{};
}

// The slot freed last is taken first: its pages exist already, and may still be in cache.
std::shared_ptr<Pipeline::Load> Pipeline::occupy_slot(Chunk chunk) {
  auto load = std::make_shared<Load>();
  load->chunk = std::move(chunk);
  load->slot = free_slots_.back();
  free_slots_.pop_back();
  return load;
}

void Pipeline::submit(ThreadPool& threads, const Work& work, const std::shared_ptr<Load>& load,
                      std::atomic<std::size_t>& unfinished, std::size_t most_tasks) {
  const std::span<const PlacedExtent> pieces = load->chunk.pieces;
  const std::size_t batch = divide_up(pieces.size(), most_tasks);
  const auto slot = conveyor_.pool.subspan(conveyor_.offset_of(load->slot), conveyor_.sizing.slot_bytes);
  unfinished = divide_up(pieces.size(), batch);
  for (std::size_t at = 0; at < pieces.size(); at += batch) {
    const auto some = pieces.subspan(at, std::min(batch, pieces.size() - at));
    threads.submit([&job = job_, &unfinished, work, load, slot, some] {
      work(load->chunk, some, slot);
      if (--unfinished == 0) job.wake();
    });
  }
}

void Pipeline::read(const std::shared_ptr<Load>& load) {
  const auto work = [&job = job_, &cargo = cargo_](const Chunk& chunk, auto pieces, auto slot) {
    job.capture([&] {
      cargo.load(chunk, pieces, slot);
      // The job has failed meanwhile, so no round will come. The next run can still use these bytes.
      if (job.failed()) cargo.store(chunk, pieces, slot);
    });
  };
  submit(job_.threads(), work, load, load->reads, divide_up(job_.thread_count(), 2));
}

void Pipeline::store(const std::shared_ptr<Load>& load) {
  if (std::exchange(load->is_stored, true)) return;
  const auto work = [&job = job_, &cargo = cargo_](const Chunk& chunk, auto pieces, auto slot) {
    job.capture_always([&] { cargo.store(chunk, pieces, slot); });
  };
  submit(job_.writers(), work, load, load->writes, divide_up(load->chunk.bytes(), 1_MiB));
}

// What has been read goes to this node's disk without waiting for the network. If the job is interrupted, the
// next run forwards it from there and need not read it again.
void Pipeline::store_own(const std::shared_ptr<Load>& load) {
  if (conveyor_.sizing.grid.nodes() > 1 && load->reads == 0 && !job_.failed()) store(load);
}

double Pipeline::own_rate() const {
  return static_cast<double>(done_bytes_) / conveyor_.sizing.grid.nodes() / since(started_).count();
}

bool Pipeline::has_read_enough() const {
  const std::size_t width = conveyor_.sizing.grid.width();
  std::size_t chunks = being_written_.size() / width;
  std::uint64_t bytes = 0;
  for (const auto& load : being_written_) bytes += load->chunk.payload_bytes / width;
  for (const auto& load : read_ahead_) {
    if (load->reads > 0) continue;
    ++chunks;
    bytes += load->chunk.payload_bytes;
  }
  const double reserve_bytes =
      std::min(own_rate() * reserve_seconds, since(started_).count() * reserve_bytes_per_second);
  return chunks > 2 && static_cast<double>(bytes) > reserve_bytes;
}

bool Pipeline::storage_is_busy() const {
  std::size_t chunks = 0;
  std::size_t tasks = 0;
  std::uint64_t bytes = 0;
  Seconds longest{};
  for (const auto& load : read_ahead_) {
    if (load->reads == 0) continue;
    if (chunks++ == 0) longest = since(load->began);
    tasks += load->reads;
    bytes += load->chunk.payload_bytes;
  }
  if (chunks == 0) return false;
  if (tasks >= 2 * job_.thread_count()) return true;

  // Storage that is saturated serves many reads no faster than a few, but finishes them out of order. That
  // costs nothing in mid-run and delays the first and last rounds, so the reads in flight taper as rounds do,
  // and the very first has the storage to itself.
  if (!has_read_ && read_ahead_.front()->reads > 0) return true;
  if (chunks >= 2) {
    if (bytes * read_taper * (conveyor_.sizing.grid.nodes() - 1) > scout_.bytes_from_edge()) return true;
    // More reads only hide latency. Where there is little, they take CPU time and cache from the writers.
    if (static_cast<double>(bytes) > longest.count() * std::max(2 * own_rate(), least_read_ramp)) return true;
  }
  return Activity::overview().longest >= job_.timeout() / 8;  // A queue must not look like a hang.
}

void Pipeline::read_ahead() {
  while (scouting_ && !free_slots_.empty() && read_ahead_.size() < conveyor_.sizing.read_ahead_slots() &&
         !has_read_enough() && !storage_is_busy()) {
    Round round = scout_.next();
    scouting_ = !round.empty();
    const auto mine = std::ranges::find(round, conveyor_.node, &Chunk::reader);
    if (mine == round.end()) continue;
    read(read_ahead_.emplace_back(occupy_slot(std::move(*mine))));
  }
}

bool Pipeline::link_is_full() const {
  std::uint64_t bytes = 0;
  for (const Loads& loads : in_transit_) bytes += loads.front()->chunk.bytes();
  return in_transit_.size() >= conveyor_.transport->depth() ||
         (in_transit_.size() >= 3 && bytes >= least_transit_bytes);
}

void Pipeline::start_rounds() {
  for (; !next_round_.empty(); next_round_ = planner_.next()) {
    const bool contributes =
        std::ranges::find(next_round_, conveyor_.node, &Chunk::reader) != next_round_.end();
    waiting_for_ = &Waits::transfer;
    if (link_is_full()) return;
    waiting_for_ = &Waits::write;
    if (free_slots_.size() + (contributes && !read_ahead_.empty() ? 1 : 0) < next_round_.size()) return;
    waiting_for_ = &Waits::read;
    // A read that failed has finished too, but is not sent.
    if (contributes && (read_ahead_.empty() || read_ahead_.front()->reads > 0 || job_.failed())) return;

    Loads loads;
    for (Chunk& chunk : next_round_) {
      loads.push_back(chunk.reader == conveyor_.node ? read_ahead_.front() : occupy_slot(std::move(chunk)));
    }
    if (contributes) {
      store_own(read_ahead_.front());
      read_ahead_.pop_front();
    }
    has_read_ |= contributes;
    start(std::move(loads));
  }
  waiting_for_ = in_transit_.empty() ? &Waits::write : &Waits::transfer;
}

void Pipeline::start(Loads loads) {
  std::vector<ChunkBuffer> chunks;
  for (const auto& load : loads) {
    chunks.push_back({load->chunk.reader, conveyor_.offset_of(load->slot), load->chunk.bytes()});
  }
  conveyor_.transport->start(chunks);
  in_transit_.push_back(std::move(loads));
  ++rounds_started_;
  job_.wake();
}

void Pipeline::collect() {
  const std::uint64_t unfinished = rounds_started_ - conveyor_.transport->poll();
  for (; in_transit_.size() > unfinished; in_transit_.pop_front()) {
    for (const auto& load : in_transit_.front()) store(being_written_.emplace_back(load));
  }
  std::erase_if(being_written_, [&](const auto& load) {
    if (load->writes > 0) return false;
    free_slots_.push_back(load->slot);
    done_bytes_ += load->chunk.payload_bytes;
    return true;
  });
}

// Nobody looks at the bytes any more, so any slots will do, one round at a time.
void Pipeline::drain() {
  const Cluster& cluster = job_.cluster();
  std::vector<std::uint64_t> started(cluster.lanes + 1);
  std::uint64_t& of_this_lane = started[std::min(cluster.local_rank, cluster.lanes)];
  of_this_lane = rounds_started_;
  cluster.world.reduce(started, Reduce::max);
  if (conveyor_.transport->abandon()) return;

  for (Backoff backoff;; backoff.pause()) {
    if (conveyor_.transport->poll() < rounds_started_) continue;
    if (rounds_started_ >= of_this_lane || next_round_.empty()) return;
    Loads loads;
    for (Chunk& chunk : std::exchange(next_round_, planner_.next())) {
      free_slots_ = {loads.size()};
      loads.push_back(occupy_slot(std::move(chunk)));
    }
    start(std::move(loads));
  }
}

}  // namespace datastage
