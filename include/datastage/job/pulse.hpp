#pragma once

#include <functional>

#include "datastage/comm/comm.hpp"
#include "datastage/job/driver.hpp"
#include "datastage/job/supervisor.hpp"
#include "datastage/sys/activity.hpp"
#include "datastage/sys/backoff.hpp"

namespace datastage {

/// Polls a Driver, and meanwhile joins a small reduction over the world several times a second. That tells
/// every rank whether all have finished, whether any has failed and whether anything has moved.
class Pulse {
 public:
  struct Settings {
    Seconds timeout;
    Seconds interval;
    bool shows_progress = false;
    bool announces_end = false;    ///< Tells the ranks that only keep the pulse that the others are through.
    Driver* background = nullptr;  ///< It is polled too, but not waited for.
  };

  /// Threads that finish work for the driver wake `backoff`.
  Pulse(Comm& world, Supervisor& supervisor, FirstFailure& failure, Backoff& backoff, Driver& driver,
        const Settings& settings)
      : world_{world},
        supervisor_{supervisor},
        failure_{failure},
        backoff_{backoff},
        driver_{driver},
        settings_{settings} {}

  /// Collective over the world. Returns true once the driver is done on every rank, and false once any rank
  /// has failed. Calls `on_movement` after each pulse which shows that some rank has made progress.
  [[nodiscard]] bool run(const std::function<void()>& on_movement);

  [[nodiscard]] bool has_heard_end() const { return has_heard_end_; }

 private:
  /// What the ranks add up.
  struct Sums {
    std::uint64_t working_ranks = 0;
    std::uint64_t failed_ranks = 0;
    std::uint64_t movement = 0;  ///< Changes whenever anything is done.
    Progress progress;
    std::uint64_t ending_ranks = 0;
  };

  [[nodiscard]] bool is_working() const { return state_ != Driver::State::done; }
  [[nodiscard]] bool is_busy() const {
    return state_ == Driver::State::busy || background_state_ == Driver::State::busy;
  }
  [[nodiscard]] bool needs_polling() const;
  void poll_driver();
  void look_for_stall(const Activity::Overview& calls);
  void work_until_next_pulse();
  [[nodiscard]] Sums own_part();
  [[nodiscard]] Sums add_up(const Sums& own);

  Comm& world_;
  Supervisor& supervisor_;
  FirstFailure& failure_;
  Backoff& backoff_;
  Driver& driver_;
  const Settings settings_;
  Driver::State state_ = Driver::State::busy;
  Driver::State background_state_ = Driver::State::waiting;
  bool has_heard_end_ = false;
  Clock::time_point last_movement_ = Clock::now();
  std::uint64_t pulses_spent_computing_ = 0;
};

}  // namespace datastage
