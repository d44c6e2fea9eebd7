#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "datastage/job/phase_clock.hpp"
#include "datastage/sys/error.hpp"

namespace datastage {

/// Whether a job could do without the node on which something has gone wrong.
enum class Blame : std::uint8_t {
  job,             ///< No, it would go wrong elsewhere too.
  bad_node,        ///< Its own storage has failed or hangs.
  slow_node,       ///< It works, but holds the others back.
  hung_source,     ///< A call to the source hangs, which may be the fault of the node's client.
  missing_source,  ///< It lacks a mount that other nodes have.
};

/// Keeps the first thing that goes wrong on a rank, until the ranks next agree. Threads may share it.
class FirstFailure {
 public:
  struct Cause {
    Exit status = Exit::transport;
    PhaseId phase = PhaseId::start;
    std::string text;
    Blame blame = Blame::job;
  };

  explicit FirstFailure(const PhaseClock& clock) : clock_{clock} {}

  /// Runs `work` unless this rank has failed, and records what it throws.
  void capture(const std::function<void()>& work) noexcept;
  /// As capture(), for work that is worth finishing after a failure.
  void capture_always(const std::function<void()>& work) noexcept;
  /// By default, the status says whether the node is to blame.
  void record(Exit status, std::string text, std::optional<Blame> blame = std::nullopt);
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
