#pragma once

#include <cstdint>

#include "datastage/job/progress.hpp"

namespace datastage {

/// Work that the main thread advances by polling.
class Driver {
 public:
  enum class State : std::uint8_t { busy, waiting, done };

  virtual ~Driver() = default;

  /// Never waits. Not called again once this rank has failed.
  [[nodiscard]] virtual State poll() = 0;
  /// Whether it only waits for this rank's threads, which call Job::wake(), and so needs no polling.
  [[nodiscard]] virtual bool is_local() const { return false; }
  /// This rank's contribution to the job's progress line.
  [[nodiscard]] virtual Progress progress() const { return {}; }
  /// After a failure. Starts to write what has been read, so that the next run need not read it again.
  virtual void keep_work() {}
  /// Collective over the world, after a failure. Completes the transfers that any rank has begun, or gives
  /// them up. Returns whether their memory may be freed.
  [[nodiscard]] virtual bool drain() { return true; }
};

}  // namespace datastage
