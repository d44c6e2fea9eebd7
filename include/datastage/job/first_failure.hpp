#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "datastage/job/phase_clock.hpp"
#include "datastage/sys/error.hpp"

namespace datastage {

/// Keeps the first thing that goes wrong on a rank, until the ranks next agree. Threads may share it.
class FirstFailure {
 public:
  struct Cause {
    Exit status = Exit::transport;
    PhaseId phase = PhaseId::start;
    std::string text;
  };

  explicit FirstFailure(const PhaseClock& clock) : clock_{clock} {}

  /// Runs `work` unless this rank has failed, and records what it throws.
  void capture(const std::function<void()>& work) noexcept;
  /// As capture(), for work that is worth finishing after a failure.
  void capture_always(const std::function<void()>& work) noexcept;
  void record(Exit status, std::string text);
  /// Records a stall or a signal. These have no path of their own, so the subject is named.
  void record_halt(const std::string& text) { record(Exit::transport, text + subject()); }
  /// Another rank has failed. What goes wrong here from now on is an effect of that, and is not recorded.
  void stop() { failed_ = true; }

  [[nodiscard]] bool failed() const { return failed_; }
  [[nodiscard]] std::optional<Cause> cause() const;

  /// The path that the job is at work on.
  void set_subject(std::string_view path);
  /// As the end of a message.
  [[nodiscard]] std::string subject() const;

 private:
  const PhaseClock& clock_;
  std::atomic<bool> failed_{false};
  mutable std::mutex mutex_;
  std::optional<Cause> cause_;
  std::string subject_;
};

}  // namespace datastage
