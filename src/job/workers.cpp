#include "datastage/job/workers.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "datastage/sys/activity.hpp"
#include "datastage/sys/backoff.hpp"
#include "datastage/sys/error.hpp"
#include "datastage/topology/affinity.hpp"

namespace datastage {
namespace {

using namespace std::chrono_literals;

/// Threads start only as they are needed, and only some ranks walk, so the size of the job does not matter.
constexpr std::size_t default_io_threads = 64;
constexpr Seconds progress_interval = 200ms;
constexpr Seconds thread_grace = 500ms;

/// Writers hash, so they can use every CPU. A few more keep the queue of an NVMe disk filled.
std::size_t default_writers() { return std::clamp<std::size_t>(usable_cpu_count(), 4, 32); }

}  // namespace

Workers::Workers(std::optional<std::size_t> requested, std::size_t most_threads)
    : io{std::min(requested.value_or(default_io_threads), most_threads)},
      readers{io.max_threads()},
      writers{std::min({default_writers(), requested.value_or(SIZE_MAX), most_threads})},
      grace_{thread_grace} {}

void Workers::on_progress(std::function<void()> hook) {
  Backoff backoff;
  while (!spare_.idle()) backoff.pause();
  progress_hook_ = std::move(hook);
  progress_noted_ = Clock::now();
}

void Workers::note_progress() {
  if (!progress_hook_ || since(progress_noted_) < progress_interval || !spare_.idle()) return;
  progress_noted_ = Clock::now();
  spare_.submit(progress_hook_);
}

void Workers::on_failure(std::function<void()> clean_up) {
  const std::lock_guard lock{mutex_};
  clean_up_ = std::move(clean_up);
}

void Workers::keep_all_work(Seconds grace) {
  const std::lock_guard lock{mutex_};
  clean_up_ = {};
  grace_ = grace;
}

std::function<bool()> Workers::start_clean_up() {
  io.cancel();
  const auto is_done = std::make_shared<std::atomic<bool>>(false);
  const std::lock_guard lock{mutex_};
  spare_.submit([this, is_done, grace = grace_, clean_up = std::exchange(clean_up_, {})] {
    const auto start = Clock::now();
    while (!is_work_over() && since(start) < grace) std::this_thread::sleep_for(1ms);
    try {
      if (clean_up) clean_up();
    } catch (const std::exception& error) {
      warn(error.what());
    }
    *is_done = true;
  });
  return [this, is_done, calls_before = std::uint64_t{0}, last_call = Clock::now()]() mutable {
    const std::uint64_t calls = Activity::overview().progress;
    if (calls != calls_before) last_call = Clock::now();
    calls_before = calls;
    return (*is_done && spare_.idle()) || since(last_call) > 3 * thread_grace;
  };
}

}  // namespace datastage
