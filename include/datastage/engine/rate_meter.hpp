#pragma once

#include <cmath>
#include <cstdint>

#include "datastage/engine/pipeline_stats.hpp"
#include "datastage/sys/clock.hpp"

namespace datastage {

/// The rate of a device over the time in which it had work. Older work counts less and less.
class RateMeter {
 public:
  /// It also adds all work up in `total`.
  explicit RateMeter(DeviceLoad& total) : total_{total} {}

  /// Call it often, with whether the device has had work since the last call.
  void advance(bool was_busy) {
    const auto now = Clock::now();
    const double seconds = Seconds{now - advanced_}.count();
    advanced_ = now;
    if (!was_busy) return;
    total_.busy_seconds += seconds;
    const double decay = std::exp2(-seconds / half_life_seconds);
    bytes_ *= decay;
    busy_seconds_ = busy_seconds_ * decay + seconds;
  }

  void add(std::uint64_t bytes) {
    bytes_ += static_cast<double>(bytes);
    total_.bytes += bytes;
  }

  /// In bytes a second. 0 until some work has finished, or has taken long.
  [[nodiscard]] double rate() const {
    if (bytes_ == 0 && busy_seconds_ < half_life_seconds) return 0;
    return (bytes_ + 1) / (busy_seconds_ + 1e-6);
  }

 private:
  static constexpr double half_life_seconds = 1;

  DeviceLoad& total_;
  Clock::time_point advanced_ = Clock::now();
  double bytes_ = 0;
  double busy_seconds_ = 0;
};

}  // namespace datastage
