// The three ways in which a Job ends: together in success, together in failure, and alone.

#include <fmt/core.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "datastage/cluster/job.hpp"
#include "datastage/sys/pack.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

using namespace std::chrono_literals;

/// How long a job that is ending waits for threads, peers or MPI to show a sign of life.
constexpr Seconds thread_grace = 500ms;
constexpr Seconds peer_grace = 3s;

[[noreturn]] void exit_with(Exit status) { std::_Exit(static_cast<int>(status)); }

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

void Job::stop_threads() {
  if (const auto name = Watchdog::signal()) record(Exit::transport, fmt::format("interrupted by {}", *name));
  failed_ = true;
  if (!threads_) return;
  threads_->cancel();
  for (const auto start = Clock::now(); since(start) < thread_grace; std::this_thread::sleep_for(1ms)) {
    if (threads_->idle() && stepper_.idle() && Activity::overview().description.empty()) break;
  }
}

std::function<bool()> Job::start_clean_up() {
  const auto done = std::make_shared<std::atomic<bool>>(false);
  const std::lock_guard lock{mutex_};
  stepper_.submit([done, work = std::exchange(clean_up_, {})] {
    try {
      if (work) work();
    } catch (const std::exception& error) {
      say(fmt::format("datastage: warning: {}: {}", escaped(node_name()), error.what()));
    }
    *done = true;
  });
  return [done, finished = std::uint64_t{0}, moved = Clock::now()]() mutable {
    const std::uint64_t now_finished = Activity::overview().finished;
    if (std::exchange(finished, now_finished) != now_finished) moved = Clock::now();
    return *done || since(moved) > 2 * thread_grace;
  };
}

void Job::fail_together(Driver& driver) {
  watchdog_.set_limit(peer_grace);
  stop_threads();
  std::unique_lock lock{mutex_};
  const std::optional<Failure> mine = failure_;
  lock.unlock();
  const Outcome outcome = summarize(gather_failures(*cluster_, mine));
  if (cluster_->world.rank() == 0) say(outcome.message);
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

// Reached from the watchdog's thread or the main thread, when the ranks can no longer talk.
void Job::end_alone() {
  while (ending_alone_.exchange(true)) std::this_thread::sleep_for(1s);
  std::unique_lock lock{mutex_};
  const std::optional<Outcome> agreed = agreed_;
  if (finalizing_ && agreed) exit_with(agreed->status);
  World* const world = world_.get();
  const auto silent = cluster_ && !failure_ && !Watchdog::signal() ? world->silent_rank() : std::nullopt;
  if (silent && !failed_.exchange(true)) {
    failure_ = {Exit::transport, cluster_->host_of(*silent), *silent, phases_.back().name,
                fmt::format("stalled: this rank has not answered for {:g} s", timeout().count())};
  }
  const auto hook = std::exchange(end_hook_, {});
  lock.unlock();

  if (!Watchdog::signal()) {
    record(Exit::transport, fmt::format("stalled: MPI has not answered for {:g} s", timeout().count()));
  }
  stop_threads();
  const auto start = Clock::now();
  const auto cleaned = start_clean_up();
  lock.lock();
  const Outcome outcome = agreed ? *agreed : summarize({failure_.value_or(Failure{.host = node_name()})});
  lock.unlock();
  if (hook) hook(outcome, false);
  while (!cleaned() && since(start) < peer_grace) std::this_thread::sleep_for(5ms);

  // Every rank that still runs is here. The first to abort ends them all, so each leaves the others time to
  // clean up, and they take turns: first who knows the culprit, then rank 0, then the rest.
  const bool first_rank = world == nullptr || world->comm().rank() == 0;
  const bool alone = world == nullptr || world->comm().size() == 1;
  const bool speaks_now = alone || silent || (first_rank && Watchdog::signal());
  if (speaks_now && !agreed) say(outcome.message);
  if (!alone) std::this_thread::sleep_until(start + (speaks_now || agreed ? 1s : first_rank ? 2s : 3s));
  if (!speaks_now && !agreed) say(outcome.message);
  std::thread{[status = outcome.status] {
    std::this_thread::sleep_for(1s);
    exit_with(status);
  }}.detach();
  if (world != nullptr) world->abort(outcome.status);
  exit_with(outcome.status);
}

}  // namespace datastage
