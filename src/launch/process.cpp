#include "datastage/launch/process.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <utility>

#include "datastage/sys/assert.hpp"
#include "datastage/sys/environment.hpp"
#include "datastage/sys/launcher.hpp"
#include "datastage/sys/proc.hpp"

namespace datastage {
namespace {

using namespace std::chrono_literals;

/// Even a healthy MPI needs a moment to start, however short the timeout.
constexpr Seconds start_allowance = 2s;
/// How long a small job that is ending waits for peers or MPI to show a sign of life.
constexpr auto least_peer_grace = 3s;
/// Open MPI follows SIGTERM with SIGKILL after a second, so a small job does not wait that long for peers.
constexpr Seconds least_grace_after_signal = 500ms;
/// A large job gets one second more for this many ranks, because a launcher reaches them one after another.
constexpr double ranks_per_second_of_grace = 1024;
/// What the ranks that end alone leave each other for cleaning up, before one has the launcher kill them all.
constexpr Seconds clean_up_grace = 1s;
/// Open MPI takes up to a second to pass an abort on.
constexpr Seconds turn_length = clean_up_grace + 1200ms;

[[noreturn]] void exit_with(Exit status) { std::_Exit(static_cast<int>(status)); }

/// A last resort, since writing a message or a report may hang, and so may MPI_Abort. It needs no thread.
void exit_after(std::chrono::seconds delay, Exit status) {
  static std::atomic<Exit> final_status;
  final_status = status;
  std::signal(SIGALRM, [](int /*signal*/) { exit_with(final_status); });
  const unsigned sooner = alarm(static_cast<unsigned>(delay.count()));
  if (sooner != 0 && sooner < delay.count()) alarm(sooner);
}

RankLocation own_location() {
  const std::optional<LocalRank> local = local_rank();
  return {.host = node_name(), .boot_id = boot_id(), .ranks_on_node = local ? local->size : std::nullopt};
}

}  // namespace

Process::Process(const Job::Settings& settings, const StartLibrary& start_library, std::string start_advice)
    : settings_{settings},
      rank_{WorldRank{launched_rank()}},
      start_advice_{std::move(start_advice)},
      // Ranks that fail by themselves speak. Of those that the launcher then kills, one is enough.
      last_words_{start_advice_,
                  launched_rank() == 0 ? LastWords::When::always : LastWords::When::unless_killed},
      watchdog_{settings.timeout + start_allowance, least_grace_after_signal, [this] { end_alone(); }} {
  prepare([&] { start(start_library); });
  has_started_ = true;
  last_words_.dismiss();
  watchdog_.set_limit(settings.timeout);
  watchdog_.set_limit_after_signal(least_grace_after_signal + Seconds{ranks() / ranks_per_second_of_grace});
}

void Process::prepare(const std::function<void()>& work) {
  start_failure_.capture(work);
  if (start_failure_.failed()) end_alone();
}

FirstFailure& Process::current_failure() {
  Job* const job = job_;
  return job != nullptr && !start_failure_.failed() ? job->failure() : start_failure_;
}

void Process::start(const StartLibrary& start_library) {
  const auto poll_roll_call = [this] {
    if (roll_call_) roll_call_->poll();
  };
  auto library = start_library({.on_message = [this] { watchdog_.feed(); }, .on_waiting = poll_roll_call});
  Network& network = library->network();
  rank_ = network.rank();
  std::unique_lock lock{mutex_};
  library_ = std::move(library);
  lock.unlock();

  Layout layout = discover_layout(network, own_location());
  lock.lock();
  cluster_ = std::make_unique<Cluster>(network, std::move(layout));
  roll_call_ = std::make_unique<RollCall>(watchdog_, cluster_->world);
  lock.unlock();
  // MPI connects two ranks when they first talk. A lane that cannot be connected shows here.
  const bool has_met_lane = cluster_->lane_comm->all(true);
  ensure(cluster_->world.all(has_met_lane), "every rank has met its lane");
}

int Process::ranks() const {
  const std::lock_guard lock{mutex_};
  return library_ ? library_->network().size() : launched_ranks().value_or(1);
}

Seconds Process::peer_grace() const {
  return least_peer_grace + Seconds{ranks() / ranks_per_second_of_grace};
}

void Process::before_exit(ExitHook hook) {
  const std::lock_guard lock{mutex_};
  exit_hook_ = std::move(hook);
}

Process::ExitHook Process::take_exit_hook() {
  const std::lock_guard lock{mutex_};
  return std::exchange(exit_hook_, {});
}

void Process::note_pulse() {
  watchdog_.feed();
  if (is_ending_alone_) end_alone();  // The answer came too late.
}

void Process::note_failing() { watchdog_.set_limit(peer_grace()); }

void Process::note_outcome(const Outcome& outcome) {
  if (cluster_->world.is_root()) say(outcome.message);
  const std::lock_guard lock{mutex_};
  agreed_ = outcome;
}

void Process::end_together(const Outcome& outcome) {
  std::unique_lock lock{mutex_};
  agreed_ = outcome;
  lock.unlock();
  job_.load()->guard([&] {
    if (const ExitHook hook = take_exit_hook()) hook(outcome, true);
    std::fflush(stdout);
    is_finalizing_ = true;
    watchdog_.set_limit(std::min(watchdog_.limit(), library_->finalize_limit()));
    roll_call_->listen();  // UCX warns of messages that nobody received.
    library_->finalize();
  });
  // Newer MPICHs take leave of their launcher in an exit handler, and are killed as failed if it is skipped.
  std::exit(static_cast<int>(outcome.status));
}

Process::Explanation Process::explain_silence() {
  std::unique_lock lock{mutex_};
  const std::optional<WorldRank> silent = roll_call_ ? roll_call_->silent_rank() : std::nullopt;
  const bool another_will_speak = roll_call_ && roll_call_->has_any_signed_off();
  lock.unlock();
  FirstFailure& failure = current_failure();
  const std::optional<FirstFailure::Cause> own = failure.cause();
  failure.stop();
  const std::string too_long = fmt::format("has not answered for {:g} s", settings_.timeout.count());

  Failure best{.host = node_name(), .rank = rank_, .phase = clock.current()};
  // A transfer that failed is an effect of the rank that is gone, and so is the launcher's signal.
  const bool blames_silent = silent && (!own || own->status == Exit::transport);
  if (blames_silent) {
    best.host = cluster_->host_of(*silent);
    best.rank = *silent;
    best.text = signal() || own ? "this rank has died or stopped" : "stalled: this rank " + too_long;
    best.text += failure.subject();
  } else if (own) {
    best = {own->status, best.host, best.rank, own->phase, own->text};
  } else if (const auto name = signal()) {
    best.text = fmt::format("interrupted by {}{}", *name, failure.subject());
  } else {
    best.text = "stalled: MPI " + too_long + failure.subject();
  }
  if (another_will_speak && !own) return {best, false, SpeakingTurn::never};
  return {best, blames_silent, choose_turn(silent || own, silent)};
}

Process::SpeakingTurn Process::choose_turn(bool knows_why, std::optional<WorldRank> silent) const {
  if (ranks() == 1) return SpeakingTurn::first;
  // A rank that was stopped is woken only to be ended, and the others have spoken already.
  const bool was_stopped = watchdog_.running_time(least_peer_grace) < least_peer_grace;
  if (signal() && was_stopped) return SpeakingTurn::never;
  const bool is_root = rank_.load() == WorldRank{0};
  if (silent == WorldRank{0} || (is_root && (knows_why || signal()))) return SpeakingTurn::first;
  if (knows_why || is_root) return SpeakingTurn::second;
  return rank_.load() == WorldRank{ranks() - 1} ? SpeakingTurn::third : SpeakingTurn::never;
}

// Every rank that still runs comes here, on the watchdog's thread or the main thread.
void Process::end_alone() {
  while (is_ending_alone_.exchange(true)) std::this_thread::sleep_for(1s);  // The other thread will exit.
  const auto start = Clock::now();
  const bool was_signalled = signal().has_value();
  const bool may_call_mpi = std::this_thread::get_id() == main_thread_;
  if (may_call_mpi && roll_call_ && current_failure().cause()) roll_call_->sign_off();
  const Explanation explanation = explain_silence();
  std::unique_lock lock{mutex_};
  const bool is_agreed = agreed_.has_value();
  Outcome outcome = agreed_.value_or(summarize({explanation.failure}));
  last_words_.dismiss();
  if (!has_started_ && !start_advice_.empty()) outcome.message += "\n" + start_advice_;
  if (explanation.names_silent_rank && explanation.turn != SpeakingTurn::never)
    outcome.silent_host = explanation.failure.host;
  Library* const library = library_.get();
  Job* const job = job_;
  lock.unlock();

  if (is_finalizing_) {
    exit_after(least_peer_grace, outcome.status);
    library->take_leave();
    exit_with(outcome.status);
  }
  exit_after(std::chrono::ceil<std::chrono::seconds>(4 * turn_length), outcome.status);
  const bool speaks_first = explanation.turn == SpeakingTurn::first;
  if (speaks_first && !is_agreed) say(outcome.message);

  const std::function<bool()> has_cleaned_up = job != nullptr ? job->workers().start_clean_up() : nullptr;
  if (const ExitHook hook = take_exit_hook()) hook(outcome, false);
  while (has_cleaned_up && !has_cleaned_up() && since(start) < least_peer_grace)
    std::this_thread::sleep_for(5ms);

  if (!speaks_first && !is_agreed) {
    std::this_thread::sleep_until(start + static_cast<int>(explanation.turn) * turn_length);
    const bool another_has_aborted = signal() && !was_signalled;
    if (explanation.turn != SpeakingTurn::never && !another_has_aborted) say(outcome.message);
  }
  if (library == nullptr || ranks() > 1) std::this_thread::sleep_until(start + clean_up_grace);
  exit_after(1s, outcome.status);
  if (library != nullptr) library->abort(outcome.status);
  exit_with(outcome.status);
}

}  // namespace datastage
