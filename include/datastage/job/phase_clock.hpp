#pragma once

#include <mutex>
#include <vector>

#include "datastage/model/timing.hpp"
#include "datastage/sys/clock.hpp"

namespace datastage {

/// Times the phases of a run on one rank. Threads may share it.
class PhaseClock {
 public:
  void enter(PhaseId phase);
  [[nodiscard]] PhaseId current() const;
  /// The current one included.
  [[nodiscard]] std::vector<Phase> phases() const;
  [[nodiscard]] Seconds elapsed() const { return since(start_); }

 private:
  const Clock::time_point start_ = Clock::now();
  mutable std::mutex mutex_;
  std::vector<Phase> finished_;
  PhaseId current_ = PhaseId::start;
  Clock::time_point entered_ = start_;
};

}  // namespace datastage
