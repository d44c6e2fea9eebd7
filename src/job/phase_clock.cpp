#include "datastage/job/phase_clock.hpp"

namespace datastage {

void PhaseClock::enter(PhaseId phase) {
  const std::lock_guard lock{mutex_};
  finished_.push_back({std::string{name_of(current_)}, since(entered_).count()});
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
  phases.push_back({std::string{name_of(current_)}, since(entered_).count()});
  return phases;
}

}  // namespace datastage
