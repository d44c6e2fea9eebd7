#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "datastage/compare/measurement.hpp"

namespace datastage {

enum class VariantState : std::uint8_t { measured, skipped, failed };

/// One way of staging, and how it did.
struct Variant {
  std::string name;
  std::vector<std::string> options;  ///< For datastage.
  bool per_node = false;             ///< Each node runs datastage alone.
  VariantState state = VariantState::measured;
  std::string reason;  ///< Why it was skipped or failed.
  std::vector<Measurement> runs;

  [[nodiscard]] bool has_figures() const { return state == VariantState::measured && !runs.empty(); }
  // These need a run.
  /// In ascending order.
  [[nodiscard]] std::vector<double> rates() const;
  [[nodiscard]] double median_rate() const;
  /// From the slowest run to the fastest, as a fraction of the median.
  [[nodiscard]] double spread() const;
  /// The run with the median rate, or the slower of two.
  [[nodiscard]] const Measurement& typical_run() const;
};

[[nodiscard]] std::string_view name_of(VariantState state);

struct Verdict {
  std::string_view choice;  ///< "mpi", "nccl", "too noisy to tell" or "none".
  std::string text;
};

/// Whether the variant "mpi" comes within 10% of the variant "nccl".
[[nodiscard]] Verdict judge(const std::vector<Variant>& variants);

/// A printable sentence for each measured variant but the first, on how the two compare.
[[nodiscard]] std::vector<std::string> findings_about(const std::vector<Variant>& variants);

struct Comparison {
  std::string subject;  ///< What was run, in a line of printable text.
  std::vector<Variant> variants;
  std::vector<std::string> findings;
  std::optional<Verdict> verdict;

  /// The median rate of `variant` over that of the first variant with figures.
  [[nodiscard]] double ratio(const Variant& variant) const;
};

}  // namespace datastage
