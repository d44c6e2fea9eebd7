#include "datastage/launch/watchdog.hpp"

#include <csignal>
#include <utility>

#include "datastage/sys/thread_pool.hpp"

namespace datastage {
namespace {

using namespace std::chrono_literals;

/// A longer gap between the watchdog's own ticks means that the process was suspended.
constexpr Seconds suspension = 2s;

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

Watchdog::Watchdog(Seconds limit, Seconds limit_after_signal, std::function<void()> on_expiry)
    : limit_{limit}, limit_after_signal_{limit_after_signal} {
  catch_signals();
  start_thread([this, on_expiry = std::move(on_expiry)] {
    wait_for_expiry();
    on_expiry();
  }).detach();
}

void Watchdog::wait_for_expiry() {
  bool has_seen_signal = false;
  while (true) {
    const bool has_expired = silence() >= limit();
    if (signal() && !has_seen_signal) {
      has_seen_signal = true;
      feed();  // The shorter limit counts from now, which leaves time for a roll call.
    } else if (has_expired) {
      return;
    }
    std::this_thread::sleep_for(50ms);
    if (since(ticked_) > suspension) resumed_ = Clock::now();
    ticked_ = Clock::now();
  }
}

Seconds Watchdog::running_time(Seconds age) const {
  return since(ticked_) > suspension ? Seconds{} : std::min(age, since(resumed_));
}

std::optional<std::string_view> Watchdog::signal() {
  if (caught_signal == 0) return std::nullopt;
  return caught_signal == SIGINT ? "SIGINT" : "SIGTERM";
}

}  // namespace datastage
