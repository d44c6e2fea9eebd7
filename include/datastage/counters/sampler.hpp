#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "datastage/counters/port_counter.hpp"
#include "datastage/sys/clock.hpp"

namespace datastage {

/// Bytes so far, at each of some moments.
struct Samples {
  std::vector<double> seconds;
  std::vector<std::uint64_t> tx_bytes;
  std::vector<std::uint64_t> rx_bytes;

  [[nodiscard]] bool has_equal_lengths() const {
    return tx_bytes.size() == seconds.size() && rx_bytes.size() == seconds.size();
  }
};

struct PortHistory {
  Port port;
  Samples samples;  ///< Empty if the counter was unavailable at any time.
};

/// Follows a node's ports from its construction on, in bounded memory.
class Sampler {
 public:
  /// Sample times count from `origin`. With `most_samples` of 2 it only reads at both ends, on no thread.
  Sampler(std::vector<PortCounter> counters, Clock::time_point origin, std::size_t most_samples);

  /// Up to this moment. For any thread.
  [[nodiscard]] std::vector<PortHistory> history();

 private:
  struct Reading {
    Seconds time;
    std::vector<std::optional<PortBytes>> ports;
  };

  [[nodiscard]] Reading read() const;
  /// Empty if the port's counter was unavailable in any of the readings.
  [[nodiscard]] static Samples samples_of(std::size_t port, const std::vector<Reading>& readings);
  void keep_sampling(const std::stop_token& stop);

  const std::vector<PortCounter> counters_;
  const Clock::time_point origin_;
  const std::size_t most_samples_;
  std::mutex mutex_;
  std::condition_variable_any stopped_;
  std::vector<Reading> readings_;
  std::jthread thread_;  // Last, so that it ends first.
};

}  // namespace datastage
