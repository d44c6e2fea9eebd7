#pragma once

#include <cstdint>

#include "datastage/sys/clock.hpp"

namespace datastage {

struct Progress {
  std::uint64_t done_bytes = 0;
  std::uint64_t total_bytes = 0;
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
};

}  // namespace datastage
