// The three ways in which a Job ends: together in success, together in failure, and alone.

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "datastage/job/job.hpp"
#include "datastage/sys/environment.hpp"
#include "datastage/sys/launcher.hpp"
#include "datastage/sys/pack.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

using namespace std::chrono_literals;

/// How long a job that is ending waits for threads, peers or MPI to show a sign of life.
constexpr Seconds thread_grace = 500ms;
constexpr auto peer_grace = 3s;
/// What the ranks that end alone leave each other for cleaning up, before one has the launcher kill them all.
constexpr Seconds clean_up_grace = 1s;
/// Open MPI takes up to a second to pass an abort on.
constexpr Seconds turn_length = clean_up_grace + 1200ms;

[[noreturn]] void exit_with(Exit status) { std::_Exit(static_cast<int>(status)); }

/// A last resort: writing a message or a report may hang, and so may MPI_Abort. It needs no thread.
void exit_after(std::chrono::seconds delay, Exit status) {
  static std::atomic<Exit> final_status;
  final_status = status;
  std::signal(SIGALRM, [](int /*signal*/) { exit_with(final_status); });
  const unsigned sooner = alarm(static_cast<unsigned>(delay.count()));
  if (sooner != 0 && sooner < delay.count()) alarm(sooner);
}

/// The outcome was agreed on, and stands.
[[noreturn]] void give_up_finalizing(World& world, Exit status) {
  exit_after(peer_grace, status);
  world.take_leave();
  exit_with(status);
}

std::vector<Failure> gather_failures(const Cluster& cluster, const std::optional<Failure>& mine) {
  const auto parts = cluster.world.all_gather(mine ? packed(mine->status, mine->phase, mine->text) : "");
  std::vector<Failure> failures;
  for (int rank = 0; rank < cluster.world.size(); ++rank) {
    if (parts[rank].empty()) continue;
    Failure& failure = failures.emplace_back(Failure{.host = cluster.host_of(rank), .rank = rank});
    Unpacker{parts[rank]}(failure.status, failure.phase, failure.text);
  }
  return failures;
}

}  // namespace

void Job::run(const std::function<Exit()>& body) {
  guard([&] { end_together({body()}); });
  std::abort();  // Neither returns.
}

void Job::record_signal() {
  if (const auto name = Watchdog::signal()) record_halt(fmt::format("interrupted by {}", *name));
}

std::function<bool()> Job::start_clean_up() {
  failed_ = true;
  const auto done = std::make_shared<std::atomic<bool>>(false);
  const std::lock_guard lock{mutex_};
  if (threads_) threads_->cancel();
  helper_.submit([this, done, has_threads = writers_ != nullptr, work = std::exchange(clean_up_, {})] {
    for (const auto start = Clock::now(); has_threads && since(start) < thread_grace;
         std::this_thread::sleep_for(1ms)) {
      if (threads_->idle() && writers_->idle() && stepper_.idle()) break;
    }
    try {
      if (work) work();
    } catch (const std::exception& error) {
      warn(error.what());
    }
    *done = true;
  });
  return [done, finished = std::uint64_t{0}, moved = Clock::now()]() mutable {
    const std::uint64_t now_finished = Activity::overview().progress;
    if (std::exchange(finished, now_finished) != now_finished) moved = Clock::now();
    return *done || since(moved) > 3 * thread_grace;
  };
}

void Job::fail_together(Driver& driver) {
  watchdog_.set_limit(peer_grace);
  record_signal();
  std::unique_lock lock{mutex_};
  const std::optional<Failure> mine = failure_;
  lock.unlock();
  const Outcome outcome = summarize(gather_failures(*cluster_, mine));
  if (rank_ == 0) say(outcome.message);
  lock.lock();
  agreed_ = outcome;
  lock.unlock();

  // The launcher kills every rank when the first one exits, so all wait for the last clean-up.
  const auto cleaned = start_clean_up();
  while (cluster_->world.reduced(cleaned() ? 0 : 1, Reduce::sum) > 0) {
    watchdog_.feed();
    std::this_thread::sleep_for(5ms);
  }
  driver.drain();
  end_together(outcome);
}

void Job::end_together(const Outcome& outcome) {
  std::unique_lock lock{mutex_};
  agreed_ = outcome;
  const auto hook = std::exchange(end_hook_, {});
  lock.unlock();
  if (hook) hook(outcome, true);
  std::fflush(stdout);
  finalizing_ = true;
  watchdog_.set_limit(std::min(watchdog_.limit(), world_->finalize_limit()));
  world_->finalize();
  // Newer MPICHs take leave of their launcher in an exit handler, and are killed as failed if it is skipped.
  std::exit(static_cast<int>(outcome.status));
}

Job::Turn Job::explain_silence() {
  std::unique_lock lock{mutex_};
  const auto signal = Watchdog::signal();
  const std::string too_long = fmt::format("has not answered for {:g} s", timeout().count());
  const int silent = cluster_ ? world_->silent_rank().value_or(-1) : -1;
  // A transfer that failed is an effect of the rank that is gone, and so is the launcher's signal.
  if (silent >= 0 && (!failure_ || failure_->status == Exit::transport)) {
    failed_ = true;
    failure_ = {
        Exit::transport, cluster_->host_of(silent), silent, phases_.back().name,
        (signal || failure_ ? "this rank has died or stopped" : "stalled: this rank " + too_long) + subject_};
  }
  const bool knows_why = failure_.has_value();
  const int ranks = world_ ? world_->comm().size() : launched_ranks().value_or(1);
  lock.unlock();
  record_signal();
  record_halt("stalled: MPI " + too_long);

  // A rank that was stopped is woken only to be ended, and the others have spoken already.
  if (signal && ranks > 1 && watchdog_.discounted(peer_grace) < peer_grace) return Turn::never;
  if (ranks == 1 || silent == 0 || (rank_ == 0 && (knows_why || signal))) return Turn::first;
  if (knows_why || rank_ == 0) return Turn::second;
  return rank_ == ranks - 1 ? Turn::third : Turn::never;
}

// Reached from the watchdog's thread or the main thread, when the ranks can no longer talk. Every rank that
// still runs comes here, and the first to abort ends them all.
void Job::end_alone() {
  while (ending_alone_.exchange(true)) std::this_thread::sleep_for(1s);
  const auto start = Clock::now();
  const bool signalled = Watchdog::signal().has_value();
  const Turn turn = explain_silence();
  std::unique_lock lock{mutex_};
  const bool told = agreed_.has_value();
  const Outcome outcome = told ? *agreed_ : summarize({failure_.value_or(Failure{.host = node_name()})});
  const auto hook = std::exchange(end_hook_, {});
  World* const world = world_.get();
  const bool has_peers = world == nullptr || world->comm().size() > 1;
  lock.unlock();
  if (finalizing_) give_up_finalizing(*world, outcome.status);

  exit_after(std::chrono::ceil<std::chrono::seconds>(4 * turn_length), outcome.status);
  if (turn == Turn::first && !told) say(outcome.message);
  const auto cleaned = start_clean_up();
  if (hook) hook(outcome, false);
  while (!cleaned() && since(start) < peer_grace) std::this_thread::sleep_for(5ms);

  if (turn != Turn::first && !told) {
    std::this_thread::sleep_until(start + static_cast<int>(turn) * turn_length);
    const bool another_has_aborted = Watchdog::signal() && !signalled;
    if (turn != Turn::never && !another_has_aborted) say(outcome.message);
  }
  if (has_peers) std::this_thread::sleep_until(start + clean_up_grace);
  exit_after(1s, outcome.status);
  if (world != nullptr) world->abort(outcome.status);
  exit_with(outcome.status);
}

}  // namespace datastage
