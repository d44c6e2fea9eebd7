#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <thread>

#include "datastage/sys/clock.hpp"

namespace datastage {

/// Notices that the main thread has stopped getting answers, and catches SIGTERM and SIGINT.
/// One per process; it runs until the process exits.
class Watchdog {
 public:
  /// `bite` runs on the watchdog's thread, and must end the process.
  Watchdog(Seconds limit, std::function<void()> bite);

  /// The other ranks have answered.
  void feed() { fed_ = Clock::now(); }
  void set_limit(Seconds limit) {
    feed();
    limit_ = limit;
  }
  /// Short once a signal has come.
  [[nodiscard]] Seconds limit() const;
  [[nodiscard]] Seconds hunger() const { return discounted(since(fed_)); }
  /// `age`, but no longer than the process has been running since it was last suspended.
  [[nodiscard]] Seconds discounted(Seconds age) const;

  /// The name of the signal that has come, if any.
  [[nodiscard]] static std::optional<std::string_view> signal();

 private:
  std::atomic<Seconds> limit_;
  std::atomic<Clock::time_point> fed_{Clock::now()};
  std::atomic<Clock::time_point> ticked_{Clock::now()};
  std::atomic<Clock::time_point> resumed_{};
};

}  // namespace datastage
