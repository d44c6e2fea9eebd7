#include "datastage/job/job.hpp"

#include <fmt/core.h>

#include "datastage/job/pulse.hpp"
#include "datastage/sys/assert.hpp"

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

Job::Job(const Cluster& cluster, const Settings& settings, Supervisor& supervisor)
    : cluster_{cluster},
      settings_{settings},
      supervisor_{supervisor},
      workers_{settings.threads, settings.most_threads} {}

Outcome Job::run(const std::function<Exit()>& body) {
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
    failure().capture(work);
    driver.is_done = true;  // From here on, the driver may be gone.
    wake();
  });
  drive(driver);
}

void Job::step_on_leaders(const std::function<void()>& work) {
  step([&] {
    if (cluster_.is_leader()) work();
  });
}

void Job::drive(Driver& driver) {
  guard([&] {
    const Pulse::Settings settings{.timeout = settings_.timeout,
                                   .interval = settings_.pulse_interval,
                                   .shows_progress = !settings_.quiet && cluster_.world.is_root()};
    Pulse pulse{cluster_.world, supervisor_, backoff_, driver, settings};
    if (!pulse.run([&] { workers_.note_progress(); })) fail_together(driver);
  });
}

void Job::refuse(const Error& error) {
  step([&] {
    if (cluster_.world.is_root()) throw error;
  });
  throw std::logic_error{"internal error: a refusal did not fail the job"};
}

void Job::inform(std::string_view message) const {
  if (!settings_.quiet && cluster_.world.is_root()) say(message);
}

void Job::fail_together(Driver& driver) {
  supervisor_.note_failing();
  if (const auto signal = supervisor_.signal())
    failure().record_halt(fmt::format("interrupted by {}", *signal));
  const Outcome outcome = agree_on_failure(cluster_, failure().cause());
  failure().stop();
  supervisor_.note_outcome(outcome);

  // The launcher kills every rank when the first one exits, so all wait for the last clean-up.
  const auto has_cleaned_up = workers_.start_clean_up();
  while (!cluster_.world.all(has_cleaned_up())) {
    supervisor_.note_pulse();
    std::this_thread::sleep_for(std::chrono::milliseconds{5});
  }
  const bool is_drained = driver.drain();
  if (!cluster_.world.all(is_drained && workers_.idle())) supervisor_.end_together(outcome);
  throw JobFailed{outcome};
}

}  // namespace datastage
