#pragma once

#include <functional>
#include <optional>

#include "datastage/comm/cluster.hpp"
#include "datastage/job/driver.hpp"
#include "datastage/job/supervisor.hpp"
#include "datastage/job/workers.hpp"
#include "datastage/sys/backoff.hpp"

namespace datastage {

/// Makes all ranks succeed or fail together.
///
/// The main thread does no file I/O. It hands local work to other threads through step(), or polls it through
/// drive(), and keeps the Pulse going meanwhile. If any rank fails, all leave that call by an exception that
/// run() turns into the outcome.
class Job {
 public:
  struct Settings {
    Seconds timeout{300};
    std::optional<std::size_t> threads;
    bool quiet = false;
    std::size_t most_threads = SIZE_MAX;  ///< What the process's limits allow.
    Seconds pulse_interval{0.1};
  };

  /// What follows a failure. Both run on every rank's main thread.
  struct Sequel {
    /// Whether another job is going to take over, so that the failure is not the run's.
    std::function<bool(const Outcome&)> recovers;
    /// Gets the outcome if threads are stuck and still use the job's memory. The job is unwound only once
    /// this has returned and they have come free. By default, the process ends.
    std::function<void(const Outcome&)> without_unwinding;
  };

  Job(const Cluster& everyone, const Settings& settings, Supervisor& supervisor);

  /// Collective over the world. Runs `body` on this thread, and returns the same outcome on every rank.
  [[nodiscard]] Outcome run(const std::function<Exit()>& body, Sequel sequel = {});

  /// From now on, cluster() is this one, and "the world" means its ranks. The other ranks call reunite().
  void confine_to(const Cluster& active) { cluster_ = &active; }
  /// Collective over all ranks. Those that are not active keep the pulse until the others come here too.
  void reunite(bool is_active);

  /// Collective over the world. Runs `work` on another thread, and returns once it has succeeded everywhere.
  void step(const std::function<void()>& work);
  /// As step(), for work that the leader of each node does alone.
  void step_on_leaders(const std::function<void()>& work);
  /// Collective over the world. Returns once the driver is done on every rank.
  void drive(Driver& driver);
  /// Collective over the world. While it is set, this driver is polled during all others, and drained with
  /// them.
  void set_background(Driver* driver) { background_ = driver; }
  /// For any thread. Has the driver polled soon.
  void wake() { backoff_.wake(); }
  /// Collective over the world. Fails the job for a reason that all ranks know, in rank 0's words.
  [[noreturn]] void refuse(const Error& error);
  /// Runs `body` on this thread. If that throws on this rank alone, the process ends before the caller is
  /// unwound, so that other threads and the clean-up can still use what the caller owns.
  void guard(const std::function<void()>& body);

  /// Prints on rank 0, unless the job is quiet.
  void inform(std::string_view message) const;

  [[nodiscard]] const Cluster& cluster() const { return *cluster_; }
  /// Including those that have dropped out.
  [[nodiscard]] int launched_nodes() const { return everyone_.nodes(); }
  [[nodiscard]] Workers& workers() { return workers_; }
  [[nodiscard]] ThreadPool& threads() { return workers_.io; }
  [[nodiscard]] PhaseClock& clock() const { return supervisor_.clock; }
  [[nodiscard]] FirstFailure& failure() { return failure_; }
  [[nodiscard]] Seconds timeout() const { return settings_.timeout; }
  /// Whether no thread and no device uses any of its memory.
  [[nodiscard]] bool is_at_rest() const { return is_drained_ && workers_.idle(); }

 private:
  /// Returns whether any rank has announced the end.
  bool pulse_until_done(Driver& driver, bool announces_end);
  [[noreturn]] void fail_together(Driver& driver);

  const Cluster& everyone_;
  std::atomic<const Cluster*> cluster_ = &everyone_;
  const Settings settings_;
  Supervisor& supervisor_;
  FirstFailure failure_{supervisor_.clock};
  Sequel sequel_;
  Driver* background_ = nullptr;
  bool is_drained_ = true;
  Backoff backoff_;
  Workers workers_;
};

}  // namespace datastage
