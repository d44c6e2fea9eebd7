#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "datastage/topology/machine.hpp"

namespace datastage {

struct PortBytes {
  std::uint64_t tx = 0;
  std::uint64_t rx = 0;
};

/// The kernel's count of the bytes that have passed through one port.
class PortCounter {
 public:
  explicit PortCounter(Port port, const std::filesystem::path& sysfs = "/sys");

  [[nodiscard]] const Port& port() const { return port_; }
  /// Empty if the counter is missing, unreadable or stuck at its maximum.
  [[nodiscard]] std::optional<PortBytes> read() const;
  [[nodiscard]] bool same_source(const PortCounter& other) const { return tx_ == other.tx_; }

 private:
  Port port_;
  std::filesystem::path tx_;
  std::filesystem::path rx_;
  std::uint64_t unit_bytes_ = 1;
};

/// One for each live way out of the node, so that no byte is counted twice.
[[nodiscard]] std::vector<PortCounter> counters_for(const std::vector<Port>& ports,
                                                    const std::filesystem::path& sysfs = "/sys");

/// Empty if either reading is, or if the counter wrapped or was reset in between.
[[nodiscard]] std::optional<PortBytes> bytes_between(const std::optional<PortBytes>& before,
                                                     const std::optional<PortBytes>& after);

}  // namespace datastage
