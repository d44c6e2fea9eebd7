#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>

#include "datastage/job/job.hpp"
#include "datastage/launch/last_words.hpp"
#include "datastage/launch/library.hpp"
#include "datastage/launch/roll_call.hpp"
#include "datastage/launch/watchdog.hpp"

namespace datastage {

/// The edge of the program. It alone owns MPI's lifetime, the signals and the exit. A process has one, and
/// never destroys it.
class Process final : public Supervisor {
 public:
  using StartLibrary = std::function<std::unique_ptr<Library>(Library::Observer)>;

  /// Collective over the world, which it joins by calling `start_library`. If that fails, the process ends,
  /// and `start_advice` is said.
  Process(const Job::Settings& settings, const StartLibrary& start_library, std::string start_advice = {});

  [[nodiscard]] const Cluster& cluster() const { return *cluster_; }
  /// Runs what must succeed before there is a job. If it throws, the process ends.
  void prepare(const std::function<void()>& work);

  /// Runs just before the process exits. If `together`, it runs on every rank's main thread and may use
  /// collectives. Otherwise it runs on any thread of the ranks that are left, and must not.
  using ExitHook = std::function<void(const Outcome&, bool together)>;
  void before_exit(ExitHook hook);

  void note_job(Job& job) override { job_ = &job; }
  void note_pulse() override;
  [[nodiscard]] std::optional<std::string_view> signal() const override { return Watchdog::signal(); }
  [[nodiscard]] Seconds running_time(Seconds age) const override { return watchdog_.running_time(age); }
  void note_failing() override;
  void note_outcome(const Outcome& outcome) override;
  void note_recovery() override { watchdog_.set_limit(settings_.timeout); }
  /// This is also how a job ends that has returned its outcome.
  [[noreturn]] void end_together(const Outcome& outcome) override;
  [[noreturn]] void end_alone() override;

 private:
  /// Ranks that end alone cannot agree on who says why. So they wait for their turn, and the first to speak
  /// has the launcher end the others. Those with the most to say come first.
  enum class SpeakingTurn : std::uint8_t { first, second, third, never };

  struct Explanation {
    Failure failure;
    bool names_silent_rank = false;
    SpeakingTurn turn = SpeakingTurn::never;
  };

  void start(const StartLibrary& start_library);
  [[nodiscard]] FirstFailure& current_failure();
  [[nodiscard]] int ranks() const;
  [[nodiscard]] Seconds peer_grace() const;
  [[nodiscard]] Explanation explain_silence();
  [[nodiscard]] SpeakingTurn choose_turn(bool knows_why, std::optional<WorldRank> silent) const;
  [[nodiscard]] ExitHook take_exit_hook();

  const Job::Settings settings_;
  const std::thread::id main_thread_ = std::this_thread::get_id();
  std::atomic<WorldRank> rank_;  ///< As the launcher gives it, until MPI has started.
  const std::string start_advice_;
  LastWords last_words_;
  std::atomic<bool> has_started_{false};
  FirstFailure start_failure_{clock};
  std::atomic<Job*> job_ = nullptr;
  std::atomic<bool> is_finalizing_{false};
  std::atomic<bool> is_ending_alone_{false};

  /// The watchdog's thread reads the group below, so the main thread holds this to change it.
  mutable std::mutex mutex_;
  std::unique_ptr<Library> library_;
  std::unique_ptr<Cluster> cluster_;
  std::unique_ptr<RollCall> roll_call_;
  std::optional<Outcome> agreed_;
  ExitHook exit_hook_;

  Watchdog watchdog_;
};

}  // namespace datastage
