#pragma once

#include <cstdint>

#include "datastage/model/timing.hpp"

namespace datastage {

/// What a device has done, and for how long it had work.
struct DeviceLoad {
  std::uint64_t bytes = 0;
  double busy_seconds = 0;
};

/// What a rank's pipelines have measured, from which the report finds the bottleneck and the slow nodes.
struct PipelineStats {
  Waits waits;
  DeviceLoad source;
  std::uint64_t source_blocks = 0;  ///< A small file is one block, however few bytes it has.
  DeviceLoad disk;
  std::uint64_t network_bytes = 0;  ///< Of the rounds in which this node sent or received.
  double nic_rate = 0;              ///< In bytes a second. 0 unless time_nics() has measured it.
  double watched_seconds = 0;       ///< For how long the main thread had nothing to do but poll,
  double off_cpu_seconds = 0;       ///< and how much of that time it had to wait for a CPU.

  [[nodiscard]] double seconds() const { return waits.read + waits.transfer + waits.write; }
  [[nodiscard]] double network_rate() const {
    return seconds() > 0 ? static_cast<double>(network_bytes) / seconds() : 0;
  }

  /// Whether the NIC is slow enough to explain the rate of the run. A short test overrates a slow one.
  [[nodiscard]] bool may_nic_limit() const {
    constexpr double most_overrating = 3;
    return nic_rate > 0 && nic_rate < most_overrating * network_rate();
  }
};

}  // namespace datastage
