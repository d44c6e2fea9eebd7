#pragma once

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "datastage/sys/clock.hpp"

namespace datastage {

/// Paces a polling loop. MPI's own waits spin, which starves the I/O threads wherever cores are scarce.
/// A pause is a fraction of the time spent idle, so it delays an event by no more than that fraction.
class Backoff {
 public:
  /// Something has happened, so more may follow soon.
  void reset() { idle_since_ = Clock::now(); }

  void pause() { sleep(std::min<Seconds>(since(idle_since_) / 4, std::chrono::milliseconds{1})); }

  /// Returns early after wake().
  void sleep(Seconds longest) {
    std::unique_lock lock{mutex_};
    bell_.wait_for(lock, longest, [this] { return woken_; });
    woken_ = false;
  }

  /// For any thread.
  void wake() {
    {
      const std::lock_guard lock{mutex_};
      woken_ = true;
    }
    bell_.notify_one();
  }

 private:
  Clock::time_point idle_since_ = Clock::now();
  std::mutex mutex_;
  std::condition_variable bell_;
  bool woken_ = false;
};

}  // namespace datastage
