#pragma once

#include <chrono>
#include <ctime>

namespace datastage {

/// MPI does not say whether a poll moved any bytes, but the CPU time that it took does.
class PollEffort {
 public:
  /// Since construction, on this thread. The first poll after a pause is slow anyway, as the caches are cold.
  [[nodiscard]] bool moved_data() const { return thread_time() - start_ > std::chrono::microseconds{60}; }
  /// Likewise, for a single call into MPI that closely follows another.
  [[nodiscard]] bool did_anything() const { return thread_time() - start_ > std::chrono::microseconds{8}; }

 private:
  [[nodiscard]] static std::chrono::nanoseconds thread_time() {
    timespec now{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return std::chrono::seconds{now.tv_sec} + std::chrono::nanoseconds{now.tv_nsec};
  }

  std::chrono::nanoseconds start_ = thread_time();
};

}  // namespace datastage
