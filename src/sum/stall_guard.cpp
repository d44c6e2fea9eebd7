#include "datastage/sum/stall_guard.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>

#include "datastage/sys/activity.hpp"
#include "datastage/sys/thread_pool.hpp"

namespace datastage {
namespace {

constexpr Seconds stall_check_interval{0.25};

// It adds up its own waits, so the time for which the process was suspended does not count.
void watch_for_stall(const std::shared_future<void>& end, Seconds timeout) {
  std::uint64_t progress = 0;
  Seconds stalled{};
  while (end.wait_for(stall_check_interval) == std::future_status::timeout) {
    const Activity::Overview now = Activity::overview();
    const bool is_stalled = now.progress == progress && now.oldest.blame == Exit::source;
    stalled = is_stalled ? stalled + stall_check_interval : Seconds{};
    progress = now.progress;
    if (stalled < timeout) continue;
    std::fflush(stdout);
    say(fmt::format("datastage-sum: stalled: cannot {} within {:g} s", now.oldest.description,
                    timeout.count()));
    _exit(static_cast<int>(Exit::transport));
  }
}

}  // namespace

StallGuard::StallGuard(Seconds timeout)
    : watcher_{start_thread([end = end_.get_future().share(), timeout] { watch_for_stall(end, timeout); })} {}

StallGuard::~StallGuard() {
  end_.set_value();
  watcher_.join();
}

}  // namespace datastage
