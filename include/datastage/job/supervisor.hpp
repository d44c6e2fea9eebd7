#pragma once

#include <optional>
#include <string_view>

#include "datastage/job/failure.hpp"
#include "datastage/job/phase_clock.hpp"

namespace datastage {

class Job;

/// What a Job needs from the process that it runs in. The program implements it with signals, a watchdog and
/// exit. Tests implement it for ranks that are threads.
class Supervisor {
 public:
  virtual ~Supervisor() = default;

  /// This job is the current one from now on. It outlives any call of end_alone().
  virtual void note_job(Job& job) = 0;
  /// All ranks have answered.
  virtual void note_pulse() = 0;
  /// The name of a signal that asks the job to end, if one has come.
  [[nodiscard]] virtual std::optional<std::string_view> signal() const = 0;
  /// `age`, less any time for which the process was suspended.
  [[nodiscard]] virtual Seconds running_time(Seconds age) const = 0;

  /// The ranks know that one of them has failed, and are about to compare causes.
  virtual void note_failing() = 0;
  /// They have agreed on this outcome, and are about to clean up.
  virtual void note_outcome(const Outcome& outcome) = 0;
  /// They have agreed to go on in another job instead.
  virtual void note_recovery() = 0;
  /// Collective over the world. For a job that cannot return its outcome, because threads that hang in a file
  /// system or work that is queued on a GPU still use its memory.
  [[noreturn]] virtual void end_together(const Outcome& outcome) = 0;
  /// The ranks can no longer talk. The job's FirstFailure has the cause, if this rank knows it.
  [[noreturn]] virtual void end_alone() = 0;

  /// It is older than any job, since starting MPI takes time.
  PhaseClock clock;
};

}  // namespace datastage
