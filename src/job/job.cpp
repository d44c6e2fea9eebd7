#include "datastage/job/job.hpp"

#include <fmt/core.h>

#include <array>
#include <utility>

#include "datastage/sys/activity.hpp"
#include "datastage/sys/environment.hpp"
#include "datastage/sys/launcher.hpp"
#include "datastage/sys/text.hpp"
#include "datastage/topology/affinity.hpp"

namespace datastage {
namespace {

using namespace std::chrono_literals;

constexpr Seconds pulse_interval = 100ms;
/// Even a healthy MPI needs a moment to start, however short the timeout.
constexpr Seconds start_allowance = 2s;

/// Metadata servers answer thousands of requests at once, but not a million.
std::size_t default_threads(int ranks) { return std::clamp(16384 / ranks, 8, 64); }

/// Writers hash, so they can use every CPU; a few more keep an NVMe queue filled. A disk is the node's own,
/// so the size of the job does not matter.
std::size_t writer_count(std::size_t most_threads) {
  return std::min(most_threads, std::clamp<std::size_t>(usable_cpu_count(), 4, 32));
}

class StepDriver final : public Driver {
 public:
  State poll() override { return done_ ? State::done : State::waiting; }
  [[nodiscard]] bool is_local() const override { return true; }
  void finish(Job& job) {
    done_ = true;  // From here on, the driver may be gone.
    job.wake();
  }

 private:
  std::atomic<bool> done_{false};
};

}  // namespace

/// What the ranks add up in a pulse.
struct Job::Pulse {
  enum Field : std::uint8_t { unfinished, failures, movement, done_bytes, total_bytes, fields };
  std::array<std::uint64_t, fields> sums{};
};

Job::Job(const Settings& settings, const std::function<std::unique_ptr<World>(Watchdog&)>& start_world)
    : settings_{settings}, rank_{launched_rank()}, watchdog_{settings.timeout + start_allowance, [this] {
                                                               end_alone();
                                                             }} {
  capture([&] {
    auto world = start_world(watchdog_);
    Comm& everyone = world->comm();
    rank_ = everyone.rank();
    std::unique_lock lock{mutex_};
    world_ = std::move(world);
    lock.unlock();
    auto cluster = std::make_unique<Cluster>(everyone);
    lock.lock();
    cluster_ = std::move(cluster);
    thread_count_ =
        std::min(settings.threads.value_or(default_threads(everyone.size())), settings.most_threads);
    threads_ = std::make_unique<ThreadPool>(thread_count_);
    writers_ = std::make_unique<ThreadPool>(
        writer_count(std::min(settings.threads.value_or(SIZE_MAX), settings.most_threads)));
  });
  if (failed_) end_alone();
  watchdog_.set_limit(settings.timeout);
}

void Job::inform(std::string_view message) const {
  if (!settings_.quiet && cluster_->world.rank() == 0) say(message);
}

void Job::set_subject(std::string_view path) {
  const std::lock_guard lock{mutex_};
  subject_ = ", at work on " + quote(path);
}

void Job::enter_phase(std::string name) {
  const std::lock_guard lock{mutex_};
  phases_.back().seconds = since(std::exchange(phase_start_, Clock::now())).count();
  phases_.push_back({std::move(name)});
}

std::vector<Phase> Job::phases() const {
  const std::lock_guard lock{mutex_};
  std::vector<Phase> phases = phases_;
  phases.back().seconds = since(phase_start_).count();
  return phases;
}

void Job::on_progress(std::function<void()> hook) {
  for (Backoff backoff; !helper_.idle();) backoff.pause();
  progress_hook_ = std::move(hook);
  progress_shown_ = Clock::now();
}

void Job::show_progress() {
  if (!progress_hook_ || since(progress_shown_) < 2 * pulse_interval || !helper_.idle()) return;
  progress_shown_ = Clock::now();
  helper_.submit(progress_hook_);
}

void Job::on_failure(std::function<void()> clean_up) {
  const std::lock_guard lock{mutex_};
  clean_up_ = std::move(clean_up);
}

void Job::on_end(std::function<void(const Outcome&, bool)> hook) {
  const std::lock_guard lock{mutex_};
  end_hook_ = std::move(hook);
}

void Job::capture(const std::function<void()>& work) noexcept {
  if (!failed_) capture_always(work);
}

void Job::capture_always(const std::function<void()>& work) noexcept try {
  work();
} catch (const ThreadPool::Cancelled&) {
  // Another failure is the cause.
} catch (const Error& error) {
  record(error.status(), error.what());
} catch (const std::bad_alloc&) {
  record(Exit::usage, "out of memory; give the job more (ulimit -v), or lower --memory");
} catch (const std::exception& error) {
  record(Exit::transport, escaped(error.what()));
}

void Job::record(Exit status, std::string text) {
  const std::lock_guard lock{mutex_};
  if (failed_.exchange(true)) return;
  failure_ = {status, node_name(), rank_, phases_.back().name, std::move(text)};
  wake();
}

void Job::record_halt(std::string text) {
  std::unique_lock lock{mutex_};
  text += subject_;
  lock.unlock();
  record(Exit::transport, std::move(text));
}

void Job::step(const std::function<void()>& work) {
  StepDriver driver;
  stepper_.submit([&, this] {
    capture(work);
    driver.finish(*this);
  });
  drive(driver);
}

void Job::drive(Driver& driver) {
  guard([&] {
    if (!pulse_until_done(driver)) fail_together(driver);
  });
}

void Job::refuse(const Error& error) {
  while (true) {
    step([&] {
      if (cluster_->world.rank() == 0) throw error;
    });
  }
}

void Job::guard(const std::function<void()>& body) noexcept try { body(); } catch (...) {
  capture([] { throw; });
  end_alone();
}

bool Job::advance(Driver& driver, Driver::State& state) {
  if (state != Driver::State::done) capture([&] { state = driver.poll(); });
  if (failed_) state = Driver::State::done;
  if (state == Driver::State::busy) backoff_.reset();
  return state != Driver::State::done;
}

bool Job::pulse_until_done(Driver& driver) {
  std::optional<ProgressMeter> meter;
  if (!settings_.quiet && !driver.is_local() && rank_ == 0) meter.emplace();
  auto state = Driver::State::busy;
  auto moved = Clock::now();
  for (std::uint64_t movement = 0;;) {
    for (const auto due = Clock::now() + pulse_interval; advance(driver, state) && Clock::now() < due;) {
      if (state == Driver::State::busy) continue;
      driver.is_local() ? backoff_.sleep(due - Clock::now()) : backoff_.pause();
    }

    auto sums = own_pulse(driver, state != Driver::State::done, since(moved)).sums;
    const auto request = cluster_->world.start_reduce(sums, Reduce::sum);
    for (backoff_.reset(); !request->test(); advance(driver, state)) {
      if (state != Driver::State::busy) backoff_.pause();
    }
    watchdog_.feed();
    if (ending_alone_) end_alone();  // The answer came too late.

    const bool has_moved = std::exchange(movement, sums[Pulse::movement]) != sums[Pulse::movement];
    if (has_moved) show_progress();
    if (sums[Pulse::failures] > 0 || sums[Pulse::unfinished] == 0) return sums[Pulse::failures] == 0;
    if (has_moved) moved = Clock::now();
    if (meter) meter->show({sums[Pulse::done_bytes], sums[Pulse::total_bytes]});
  }
}

Job::Pulse Job::own_pulse(const Driver& driver, bool working, Seconds since_movement) {
  const Activity::Overview activity = Activity::overview();
  const Seconds limit = settings_.timeout;
  if (working && watchdog_.discounted(activity.longest) > limit) {
    record(Exit::transport,
           fmt::format("stalled: cannot {} within {:g} s", activity.description, limit.count()));
  } else if (working && watchdog_.discounted(since_movement) > limit + 1s) {  // Who knows more speaks first.
    record_halt(fmt::format("stalled: no data has arrived for {:g} s", limit.count()));
  }
  // Local work that is not waiting for storage is computing, which counts as movement.
  if (working && driver.is_local() && activity.description.empty()) ++busy_pulses_;
  const Progress progress = driver.progress();
  return {{working, failed_ || Watchdog::signal(), activity.progress + busy_pulses_ + progress.done_bytes,
           progress.done_bytes, progress.total_bytes}};
}

}  // namespace datastage
