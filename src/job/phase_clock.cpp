#include "datastage/job/phase_clock.hpp"

#include <algorithm>

namespace datastage {
namespace {

void add_to_phase(std::vector<Phase>& phases, PhaseId id, Seconds time) {
  auto phase = std::ranges::find(phases, name_of(id), &Phase::name);
  if (phase == phases.end()) phase = phases.insert(phase, {std::string{name_of(id)}});
  phase->seconds += time.count();
}

}  // namespace

void PhaseClock::enter(PhaseId phase) {
  const std::lock_guard lock{mutex_};
  add_to_phase(finished_, current_, since(entered_));
  current_ = phase;
  entered_ = Clock::now();
}

PhaseId PhaseClock::current() const {
  const std::lock_guard lock{mutex_};
  return current_;
}

std::vector<Phase> PhaseClock::phases() const {
  const std::lock_guard lock{mutex_};
  std::vector<Phase> phases = finished_;
  add_to_phase(phases, current_, since(entered_));
  return phases;
}

void PhaseClock::note_own_work(Seconds time) {
  const std::lock_guard lock{mutex_};
  own_work_[current_] += time;
}

Seconds PhaseClock::own_work_in(PhaseId phase) const {
  const std::lock_guard lock{mutex_};
  return own_work_.contains(phase) ? own_work_.at(phase) : Seconds{};
}

}  // namespace datastage
