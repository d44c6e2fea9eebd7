#pragma once

#include <future>
#include <thread>

#include "datastage/sys/clock.hpp"

namespace datastage {

/// While it lives, ends the process with Exit::transport if a call to the source hangs and nothing else makes
/// progress for `timeout`. A thread that hangs in a file system or in DAOS cannot be unwound.
class StallGuard {
 public:
  explicit StallGuard(Seconds timeout);
  ~StallGuard();

 private:
  std::promise<void> end_;
  std::thread watcher_;
};

}  // namespace datastage
