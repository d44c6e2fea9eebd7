#pragma once

#include <map>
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
  /// The current one included. One that was entered several times appears once, with the sum.
  [[nodiscard]] std::vector<Phase> phases() const;
  /// This rank has spent that long on its own part of a step, as against waiting for other ranks.
  void note_own_work(Seconds time);
  [[nodiscard]] Seconds own_work_in(PhaseId phase) const;
  [[nodiscard]] Seconds elapsed() const { return since(start_); }

 private:
  const Clock::time_point start_ = Clock::now();
  mutable std::mutex mutex_;
  std::vector<Phase> finished_;
  std::map<PhaseId, Seconds> own_work_;
  PhaseId current_ = PhaseId::start;
  Clock::time_point entered_ = start_;
};

}  // namespace datastage
