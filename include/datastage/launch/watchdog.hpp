#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string_view>

#include "datastage/sys/clock.hpp"

namespace datastage {

/// Notices that the main thread has stopped getting answers, and catches SIGTERM and SIGINT.
/// A process has one, which runs until the process exits.
class Watchdog {
 public:
  /// `on_expiry` runs on the watchdog's thread, and must end the process.
  Watchdog(Seconds limit, Seconds limit_after_signal, std::function<void()> on_expiry);

  /// The other ranks have answered.
  void feed() { fed_ = Clock::now(); }
  void set_limit(Seconds limit) {
    feed();
    limit_ = limit;
  }
  void set_limit_after_signal(Seconds limit) { limit_after_signal_ = limit; }

  /// The silence after which it expires.
  [[nodiscard]] Seconds limit() const { return signal() ? limit_after_signal_ : limit_; }
  /// The time since it was last fed.
  [[nodiscard]] Seconds silence() const { return running_time(since(fed_)); }
  /// `age`, but no longer than the process has been running since it was last suspended.
  [[nodiscard]] Seconds running_time(Seconds age) const;
  /// The name of the signal that has come, if any.
  [[nodiscard]] static std::optional<std::string_view> signal();

 private:
  void wait_for_expiry();

  std::atomic<Seconds> limit_;
  std::atomic<Seconds> limit_after_signal_;
  std::atomic<Clock::time_point> fed_{Clock::now()};
  std::atomic<Clock::time_point> ticked_{Clock::now()};
  std::atomic<Clock::time_point> resumed_{};
};

}  // namespace datastage
