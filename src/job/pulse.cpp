#include "datastage/job/pulse.hpp"

#include <fmt/core.h>

#include <array>

namespace datastage {
namespace {

/// A rank that can name a hung call reports it this much sooner than others report that nothing arrives.
constexpr Seconds head_start{1};

Blame blame_for_hanging(const Activity::Call& call) {
  if (call.blame == Exit::destination) return Blame::bad_node;
  return call.blame == Exit::source ? Blame::hung_source : Blame::job;
}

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
    has_heard_end_ = sums.ending_ranks > 0;
    if (sums.failed_ranks > 0) return false;
    if (sums.working_ranks == 0) return true;
    if (meter) meter->show(sums.progress);
  }
}

bool Pulse::needs_polling() const {
  return settings_.background != nullptr || (is_working() && !driver_.is_local());
}

void Pulse::poll_driver() {
  if (is_working()) failure_.capture([&] { state_ = driver_.poll(); });
  if (settings_.background != nullptr)
    failure_.capture([&] { background_state_ = settings_.background->poll(); });
  if (failure_.failed()) state_ = background_state_ = Driver::State::done;
  if (is_busy()) backoff_.reset();
}

void Pulse::work_until_next_pulse() {
  const auto due = Clock::now() + settings_.interval;
  for (poll_driver(); is_working() && Clock::now() < due; poll_driver()) {
    if (is_busy()) continue;
    if (needs_polling()) {
      backoff_.pause();
    } else {
      backoff_.sleep(due - Clock::now());
    }
  }
}

void Pulse::look_for_stall(const Activity::Overview& calls) {
  const Seconds timeout = settings_.timeout;
  const auto report = [&](const Activity::Call& call, Blame blame) {
    failure_.record(Exit::transport,
                    fmt::format("stalled: cannot {} within {:g} s", call.description, timeout.count()),
                    blame);
  };
  const Seconds standstill = supervisor_.running_time(since(last_movement_));
  if (supervisor_.running_time(calls.oldest.age) > timeout) {
    report(calls.oldest, blame_for_hanging(calls.oldest));
  } else if (standstill > timeout && calls.oldest_dispensable.age > timeout) {
    report(calls.oldest_dispensable, Blame::job);
  } else if (standstill > timeout + head_start) {
    failure_.record_halt(fmt::format("stalled: no data has arrived for {:g} s", timeout.count()));
  }
}

Pulse::Sums Pulse::own_part() {
  const Activity::Overview calls = Activity::overview();
  if (is_working()) look_for_stall(calls);
  // Local work that is not waiting for storage is computing, which counts as movement.
  if (is_working() && driver_.is_local() && calls.oldest.description.empty()) ++pulses_spent_computing_;
  const Progress progress = driver_.progress();
  return {.working_ranks = is_working() ? 1U : 0U,
          .failed_ranks = failure_.failed() || supervisor_.signal() ? 1U : 0U,
          .movement = calls.progress + pulses_spent_computing_ + progress.done_bytes,
          .progress = progress,
          .ending_ranks = settings_.announces_end ? 1U : 0U};
}

Pulse::Sums Pulse::add_up(const Sums& own) {
  std::array values{own.working_ranks,       own.failed_ranks,         own.movement,
                    own.progress.done_bytes, own.progress.total_bytes, own.ending_ranks};
  Reduction reduction{world_, values, Reduce::sum};
  backoff_.reset();
  while (!reduction.test()) {
    if (needs_polling()) {
      world_.network().note_waiting();
      if (!is_busy()) backoff_.pause();
    } else {
      world_.network().pause(backoff_);
    }
    poll_driver();
  }
  const auto [working_ranks, failed_ranks, movement, done_bytes, total_bytes, ending_ranks] = values;
  return {working_ranks, failed_ranks, movement, {done_bytes, total_bytes}, ending_ranks};
}

}  // namespace datastage
