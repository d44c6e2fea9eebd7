#include "datastage/job/pulse.hpp"

#include <fmt/core.h>

#include <array>

#include "datastage/sys/activity.hpp"

namespace datastage {
namespace {

/// A rank that can name a hung call reports it this much sooner than others report that nothing arrives.
constexpr Seconds head_start{1};

}  // namespace

bool Pulse::run(const std::function<void()>& on_movement) {
  std::optional<ProgressMeter> meter;
  if (settings_.shows_progress && !driver_.is_local()) meter.emplace();
  std::uint64_t movement_before = 0;
  while (true) {
    work_until_next_pulse();
    const Sums sums = add_up(own_part());
    supervisor_.note_pulse();
    if (sums.movement != movement_before) {
      last_movement_ = Clock::now();
      on_movement();
    }
    movement_before = sums.movement;
    if (sums.failed_ranks > 0) return false;
    if (sums.working_ranks == 0) return true;
    if (meter) meter->show(sums.progress);
  }
}

void Pulse::poll_driver() {
  if (is_working()) supervisor_.failure.capture([&] { state_ = driver_.poll(); });
  if (supervisor_.failure.failed()) state_ = Driver::State::done;
  if (state_ == Driver::State::busy) backoff_.reset();
}

void Pulse::work_until_next_pulse() {
  const auto due = Clock::now() + settings_.interval;
  for (poll_driver(); is_working() && Clock::now() < due; poll_driver()) {
    if (state_ == Driver::State::busy) continue;
    if (driver_.is_local()) {
      backoff_.sleep(due - Clock::now());
    } else {
      backoff_.pause();
    }
  }
}

Pulse::Sums Pulse::own_part() {
  FirstFailure& failure = supervisor_.failure;
  const Activity::Overview calls = Activity::overview();
  const Seconds timeout = settings_.timeout;
  if (is_working() && supervisor_.running_time(calls.longest) > timeout) {
    failure.record(Exit::transport,
                   fmt::format("stalled: cannot {} within {:g} s", calls.description, timeout.count()));
  } else if (is_working() && supervisor_.running_time(since(last_movement_)) > timeout + head_start) {
    failure.record_halt(fmt::format("stalled: no data has arrived for {:g} s", timeout.count()));
  }
  // Local work that is not waiting for storage is computing, which counts as movement.
  if (is_working() && driver_.is_local() && calls.description.empty()) ++pulses_spent_computing_;
  const Progress progress = driver_.progress();
  return {.working_ranks = is_working() ? 1U : 0U,
          .failed_ranks = failure.failed() || supervisor_.signal() ? 1U : 0U,
          .movement = calls.progress + pulses_spent_computing_ + progress.done_bytes,
          .progress = progress};
}

Pulse::Sums Pulse::add_up(const Sums& own) {
  std::array values{own.working_ranks, own.failed_ranks, own.movement, own.progress.done_bytes,
                    own.progress.total_bytes};
  Reduction reduction{world_, values, Reduce::sum};
  backoff_.reset();
  while (!reduction.test()) {
    if (is_working() && !driver_.is_local()) {
      world_.network().note_waiting();
      if (state_ == Driver::State::waiting) backoff_.pause();
    } else {
      world_.network().pause(backoff_);
    }
    poll_driver();
  }
  const auto [working_ranks, failed_ranks, movement, done_bytes, total_bytes] = values;
  return {working_ranks, failed_ranks, movement, {done_bytes, total_bytes}};
}

}  // namespace datastage
