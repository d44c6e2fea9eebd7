#include "datastage/launch/watchdog.hpp"

#include <csignal>
#include <utility>

#include "datastage/sys/thread_pool.hpp"

namespace datastage {
namespace {

using namespace std::chrono_literals;

/// A longer gap between the watchdog's own ticks means that the process was suspended.
constexpr Seconds suspension = 2s;
/// Open MPI follows SIGTERM with SIGKILL after a second, so a rank cannot wait long for the others.
constexpr Seconds limit_after_signal = 500ms;

std::atomic<int> caught_signal{0};

void catch_signals() {
  struct sigaction action {};
  action.sa_handler = [](int number) { caught_signal = number; };
  action.sa_flags = SA_RESTART;
  sigaction(SIGTERM, &action, nullptr);
  sigaction(SIGINT, &action, nullptr);
  std::signal(SIGXFSZ, SIG_IGN);  // The write fails instead, and is reported.
}

}  // namespace

Watchdog::Watchdog(Seconds limit, std::function<void()> bite) : limit_{limit} {
  catch_signals();
  start_thread([this, bite = std::move(bite)] {
    for (bool signalled = false; hunger() < this->limit() || (signal() && !signalled);) {
      if (signal() && !std::exchange(signalled, true)) feed();  // Time for a roll call.
      std::this_thread::sleep_for(50ms);
      if (since(ticked_) > suspension) resumed_ = Clock::now();
      ticked_ = Clock::now();
    }
    bite();
  }).detach();
}

Seconds Watchdog::limit() const { return signal() ? limit_after_signal : limit_.load(); }

Seconds Watchdog::discounted(Seconds age) const {
  return since(ticked_) > suspension ? Seconds{} : std::min(age, since(resumed_));
}

std::optional<std::string_view> Watchdog::signal() {
  if (caught_signal == 0) return std::nullopt;
  return caught_signal == SIGINT ? "SIGINT" : "SIGTERM";
}

}  // namespace datastage
