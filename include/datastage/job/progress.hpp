#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>

#include "datastage/sys/clock.hpp"

namespace datastage {

struct Progress {
  std::uint64_t done_bytes = 0;
  std::uint64_t total_bytes = 0;
};

/// Estimates the rate of a run from its recent past, so that a slow start does not count. It is pure.
class ProgressEstimate {
 public:
  void note(Seconds now, Progress progress);
  /// "1.2 GiB of 8.0 GiB (15%), 310 MiB/s, 0:22 left". The last two come only once there is enough to go by.
  [[nodiscard]] std::string text() const;

 private:
  struct Mark {
    Seconds time;
    std::uint64_t done_bytes = 0;
  };

  [[nodiscard]] std::optional<double> rate() const;

  std::deque<Mark> marks_;  ///< The recent moments at which the bytes rose.
  Seconds now_{};
  Progress progress_;
};

/// Shows progress on stderr: one line that rewrites itself on a terminal, ever rarer plain lines in a log.
class ProgressMeter {
 public:
  ProgressMeter();
  ProgressMeter(const ProgressMeter&) = delete;
  /// Clears the terminal's line.
  ~ProgressMeter();

  void show(Progress progress);

 private:
  bool terminal_;
  bool visible_ = false;
  Clock::time_point start_ = Clock::now();
  Seconds due_;
  ProgressEstimate estimate_;
};

}  // namespace datastage
