#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "datastage/report/report.hpp"

namespace datastage {

/// The rate in the interval that ends at `seconds`.
struct RatePoint {
  double seconds = 0;
  double bytes_per_second = 0;
};

/// What the NICs of one name received, on the average node.
struct NicTraffic {
  std::string name;
  std::optional<double> bytes;  ///< Empty if their counters are unavailable.
  std::vector<RatePoint> timeline;
};

/// What one run of datastage reported.
struct Measurement {
  std::string backend;
  std::string error;  ///< Empty if it succeeded.
  std::uint64_t nodes = 0;
  std::uint64_t bytes = 0;  ///< That each node got.
  double seconds = 0;
  double cpu_seconds = 0;  ///< Of the average node.
  std::vector<Phase> phases;
  std::vector<NicTraffic> nics;
  std::shared_ptr<const Report> report;

  [[nodiscard]] double rate() const { return seconds > 0 ? static_cast<double>(bytes) / seconds : 0; }
};

[[nodiscard]] Measurement measurement_of(const Report& report);

/// Combines runs that nodes made alone and at the same time. The whole is as slow as the slowest.
[[nodiscard]] Measurement side_by_side(const std::vector<Measurement>& nodes);

}  // namespace datastage
