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
  [[nodiscard]] std::chrono::nanoseconds cpu_time() const { return thread_time() - start_; }

 private:
  [[nodiscard]] static std::chrono::nanoseconds thread_time() {
    timespec now{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return std::chrono::seconds{now.tv_sec} + std::chrono::nanoseconds{now.tv_nsec};
  }

  std::chrono::nanoseconds start_ = thread_time();
};

/// Calls `poll` until it returns false or does nothing. Over TCP, one call into MPI moves one segment.
void poll_while_moving(const auto& poll) {
  if (!poll()) return;
  for (int calls = 0; calls < 64; ++calls) {
    const PollEffort effort;
    if (!poll() || !effort.did_anything()) return;
  }
}

}  // namespace datastage
