#pragma once

#include <functional>
#include <mutex>
#include <optional>

#include "datastage/comm/cluster.hpp"
#include "datastage/job/failure.hpp"
#include "datastage/job/progress.hpp"
#include "datastage/launch/world.hpp"
#include "datastage/model/timing.hpp"
#include "datastage/sys/activity.hpp"
#include "datastage/sys/backoff.hpp"
#include "datastage/sys/thread_pool.hpp"

namespace datastage {

/// Work that the main thread advances by polling.
class Driver {
 public:
  enum class State : std::uint8_t { busy, waiting, done };

  virtual ~Driver() = default;
  /// Never waits. Not called again once this rank has failed.
  [[nodiscard]] virtual State poll() = 0;
  /// Whether it only waits for this rank's threads, which call Job::wake(), and so needs no polling.
  [[nodiscard]] virtual bool is_local() const { return false; }
  /// This rank's contribution to the job's progress line.
  [[nodiscard]] virtual Progress progress() const { return {}; }
  /// Collective over the world, after a failure. Completes the transfers that any rank has begun.
  virtual void drain() {}
};

/// Makes all ranks succeed or fail together.
///
/// The main thread does no file I/O. While work goes on, it joins a small reduction ten times a second, the
/// pulse, which tells every rank whether all have finished, whether any has failed and whether anything has
/// moved. A failure ends the process from within step() or drive(), without unwinding: threads that hang in a
/// file system cannot be joined, and still use their buffers. If the pulse itself stops, the watchdog ends
/// it.
class Job {
 public:
  struct Settings {
    Seconds timeout{300};
    std::optional<std::size_t> threads;
    bool quiet = false;
    std::size_t most_threads = SIZE_MAX;  ///< What the process's limits allow.
  };

  /// Collective over the world, which it joins by calling `start_world`.
  Job(const Settings& settings, const std::function<std::unique_ptr<World>(Watchdog&)>& start_world);

  [[nodiscard]] const Cluster& cluster() const { return *cluster_; }
  [[nodiscard]] ThreadPool& threads() { return *threads_; }
  /// For writing what arrives, which must not queue behind reads.
  [[nodiscard]] ThreadPool& writers() { return *writers_; }
  [[nodiscard]] std::size_t thread_count() const { return thread_count_; }
  [[nodiscard]] Seconds timeout() const { return settings_.timeout; }
  [[nodiscard]] Seconds elapsed() const { return since(start_); }
  /// Prints on rank 0, unless the job is quiet.
  void inform(std::string_view message) const;

  /// Names the destination in messages about failures that have no path of their own.
  void set_subject(std::string_view path);
  void enter_phase(std::string name);
  /// This rank's, the current one included. For any thread.
  [[nodiscard]] std::vector<Phase> phases() const;

  /// Collective over the world. Runs `work` on another thread, and returns once it has succeeded everywhere.
  void step(const std::function<void()>& work);
  /// Collective over the world. Returns once the driver is done on every rank.
  void drive(Driver& driver);

  /// Collective over the world. Ends the job for a reason that all ranks know, in rank 0's words.
  [[noreturn]] void refuse(const Error& error);
  /// Runs `body` on this thread. An exception that leaves it aborts the job before the caller is unwound.
  void guard(const std::function<void()>& body) noexcept;

  /// For any thread. Runs `work` unless this rank has failed, and records what it throws.
  void capture(const std::function<void()>& work) noexcept;
  /// As capture(), for work that is worth finishing after a failure.
  void capture_always(const std::function<void()>& work) noexcept;
  [[nodiscard]] bool failed() const { return failed_; }
  /// For any thread. Has the driver polled soon.
  void wake() { backoff_.wake(); }

  /// Runs a few times a second on another thread, while any rank of the job makes progress. Once this
  /// returns, the previous hook is no longer in use.
  void on_progress(std::function<void()> hook);
  /// How to tidy up if the job fails. It runs on another thread, once the I/O threads have stopped.
  void on_failure(std::function<void()> clean_up);
  /// Runs just before the process exits. If `together`, it runs on every rank's main thread and may use
  /// collectives; otherwise on any thread of the ranks that are left, and must not.
  void on_end(std::function<void(const Outcome&, bool together)> hook);

  /// Guards `body`, then ends the process with the status that it returns.
  [[noreturn]] void run(const std::function<Exit()>& body);

 private:
  struct Pulse;
  /// When a rank that ends alone says why, unless another has ended the job by then.
  enum class Turn : std::uint8_t { first, second, third, never };

  /// Returns whether no rank has failed.
  [[nodiscard]] bool pulse_until_done(Driver& driver);
  /// Polls the driver, unless it is done or this rank has failed. Returns whether it is still at work.
  bool advance(Driver& driver, Driver::State& state);
  [[nodiscard]] Pulse own_pulse(const Driver& driver, bool working, Seconds since_movement);
  void show_progress();
  void record(Exit status, std::string text);
  /// Records a stall or a signal, which concerns the job's subject.
  void record_halt(std::string text);
  void record_signal();
  /// Gives the threads a moment to finish first. Returns a function that says whether the clean-up is over,
  /// or stuck.
  [[nodiscard]] std::function<bool()> start_clean_up();
  /// Records the best explanation that this rank has for ending alone.
  [[nodiscard]] Turn explain_silence();
  [[noreturn]] void fail_together(Driver& driver);
  [[noreturn]] void end_together(const Outcome& outcome);
  [[noreturn]] void end_alone();

  const Settings settings_;
  const Clock::time_point start_ = Clock::now();

  mutable std::mutex mutex_;  // Guards the group below, which the watchdog reads.
  std::vector<Phase> phases_{{"start"}};
  Clock::time_point phase_start_ = start_;
  std::string subject_;
  std::optional<Failure> failure_;
  std::optional<Outcome> agreed_;
  std::function<void()> clean_up_;
  std::function<void(const Outcome&, bool)> end_hook_;
  std::unique_ptr<World> world_;
  std::unique_ptr<Cluster> cluster_;
  std::unique_ptr<ThreadPool> threads_;
  std::unique_ptr<ThreadPool> writers_;

  std::atomic<int> rank_;  // The launcher's word until MPI has started.
  std::atomic<bool> failed_{false};
  std::atomic<bool> finalizing_{false};
  std::atomic<bool> ending_alone_{false};
  std::function<void()> progress_hook_;
  Clock::time_point progress_shown_;
  std::uint64_t busy_pulses_ = 0;
  std::size_t thread_count_ = 0;
  ThreadPool stepper_{1};
  ThreadPool helper_{1};  // For the hooks. It starts early, since a failure may be that no thread can start.
  Backoff backoff_;
  Watchdog watchdog_;
};

}  // namespace datastage
