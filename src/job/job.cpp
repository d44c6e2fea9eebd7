#include "datastage/job/job.hpp"

#include <fmt/core.h>

#include "datastage/job/pulse.hpp"
#include "datastage/sys/assert.hpp"

#include <utility>

namespace datastage {
namespace {

/// Thrown on all ranks at once. It is no std::exception, so that nothing but Job::run() catches it.
struct JobFailed {
  Outcome outcome;
};

class StepDriver final : public Driver {
 public:
  State poll() override { return is_done ? State::done : State::waiting; }
  [[nodiscard]] bool is_local() const override { return true; }

  std::atomic<bool> is_done{false};
};

}  // namespace

Job::Job(const Cluster& everyone, const Settings& settings, Supervisor& supervisor)
    : everyone_{everyone},
      settings_{settings},
      supervisor_{supervisor},
      workers_{settings.threads, settings.most_threads} {
  supervisor.note_job(*this);
}

Outcome Job::run(const std::function<Exit()>& body, Sequel sequel) {
  sequel_ = std::move(sequel);
  Outcome outcome;
  try {
    guard([&] { outcome.status = body(); });
  } catch (const JobFailed& failed) {
    return failed.outcome;
  }
  return outcome;
}

void Job::guard(const std::function<void()>& body) {
  try {
    body();
  } catch (const std::exception&) {
    failure().capture([] { throw; });
    supervisor_.end_alone();
  }
}

void Job::step(const std::function<void()>& work) {
  StepDriver driver;
  workers_.stepper.submit([this, &work, &driver] {
    const auto start = Clock::now();
    failure().capture(work);
    clock().note_own_work(since(start));
    driver.is_done = true;  // From here on, the driver may be gone.
    wake();
  });
  drive(driver);
}

void Job::step_on_leaders(const std::function<void()>& work) {
  step([&] {
    if (cluster().is_leader()) work();
  });
}

void Job::drive(Driver& driver) { pulse_until_done(driver, false); }

bool Job::pulse_until_done(Driver& driver, bool announces_end) {
  const Pulse::Settings settings{.timeout = settings_.timeout,
                                 .interval = settings_.pulse_interval,
                                 .shows_progress = !settings_.quiet && cluster().world.is_root(),
                                 .announces_end = announces_end,
                                 .background = background_};
  Pulse pulse{everyone_.world, supervisor_, failure_, backoff_, driver, settings};
  guard([&] {
    if (!pulse.run([&] { workers_.note_progress(); })) fail_together(driver);
  });
  return pulse.has_heard_end();
}

void Job::reunite(bool is_active) {
  const bool has_all_nodes = is_active && cluster().nodes() == everyone_.nodes();
  cluster_ = &everyone_;
  StepDriver nothing;
  nothing.is_done = true;
  for (bool has_ended = has_all_nodes; !has_ended;) has_ended = pulse_until_done(nothing, is_active);
}

void Job::refuse(const Error& error) {
  step([&] {
    if (cluster().world.is_root()) throw error;
  });
  throw std::logic_error{"internal error: a refusal did not fail the job"};
}

void Job::inform(std::string_view message) const {
  if (!settings_.quiet && cluster().world.is_root()) say(message);
}

void Job::fail_together(Driver& driver) {
  supervisor_.note_failing();
  if (const auto signal = supervisor_.signal())
    failure().record_halt(fmt::format("interrupted by {}", *signal));
  const Outcome outcome = agree_on_failure(everyone_, failure_.cause());
  Driver& mover = background_ != nullptr ? *std::exchange(background_, nullptr) : driver;
  failure_.stop();
  mover.keep_work();
  if (sequel_.recovers && sequel_.recovers(outcome)) {
    supervisor_.note_recovery();
  } else {
    supervisor_.note_outcome(outcome);
  }

  // The launcher kills every rank when the first one exits, so all wait for the last clean-up.
  const auto has_cleaned_up = workers_.start_clean_up();
  while (!everyone_.world.all(has_cleaned_up())) {
    supervisor_.note_pulse();
    std::this_thread::sleep_for(std::chrono::milliseconds{5});
  }
  is_drained_ = mover.drain();
  if (everyone_.world.all(is_at_rest())) throw JobFailed{outcome};

  if (!sequel_.without_unwinding) supervisor_.end_together(outcome);
  const auto go_on = sequel_.without_unwinding;  // It may run this job again.
  go_on(outcome);
  for (Backoff backoff; !workers_.idle();) backoff.pause();
  throw JobFailed{outcome};
}

}  // namespace datastage
