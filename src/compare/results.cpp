#include "datastage/compare/results.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "datastage/sys/assert.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

constexpr double good_enough_ratio = 0.9;
constexpr std::size_t fewest_runs_to_judge = 3;

/// Bounds that hold the true median at least three times in four, whatever the distribution: the extremes of
/// up to five runs, and one run further in for each three more.
std::pair<double, double> median_bounds(const Variant& variant) {
  const std::vector<double> rates = variant.rates();
  const std::size_t outliers = (rates.size() - fewest_runs_to_judge) / 3;
  return {rates[outliers], rates[rates.size() - 1 - outliers]};
}

/// Null unless there is a variant of that name with figures.
const Variant* measured_variant(const std::vector<Variant>& variants, std::string_view name) {
  const auto found = std::ranges::find(variants, name, &Variant::name);
  return found != variants.end() && found->has_figures() ? &*found : nullptr;
}

std::string variant_in_words(const Variant& variant) {
  if (variant.per_node) return "a copy by each node for itself (per-node)";
  if (variant.name == "mpi-unbound") return "MPI without binding to NICs (mpi-unbound)";
  return escaped(variant.name);
}

std::string finding_about(const Variant& first, const Variant& other) {
  const double ratio = first.median_rate() / other.median_rate();
  const bool do_runs_overlap =
      first.rates().front() <= other.rates().back() && other.rates().front() <= first.rates().back();
  const Variant& faster = ratio >= 1 ? first : other;
  const Variant& slower = ratio >= 1 ? other : first;
  const double lead = std::max(ratio, 1 / ratio);
  if (1 / lead > good_enough_ratio)
    return fmt::format("Found: {} is about as fast as {}.", variant_in_words(first), variant_in_words(other));
  return fmt::format("Found: {} is {:.1f} times as fast as {}{}.", variant_in_words(faster), lead,
                     variant_in_words(slower), do_runs_overlap ? ", but their runs overlap" : "");
}

}  // namespace

std::vector<double> Variant::rates() const {
  ensure(!runs.empty(), "only a variant with runs is asked for its rates");
  std::vector<double> rates(runs.size());
  std::ranges::transform(runs, rates.begin(), &Measurement::rate);
  std::ranges::sort(rates);
  return rates;
}

double Variant::median_rate() const {
  const std::vector<double> sorted = rates();
  return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
}

double Variant::spread() const {
  const std::vector<double> sorted = rates();
  return median_rate() > 0 ? (sorted.back() - sorted.front()) / median_rate() : 0;
}

const Measurement& Variant::typical_run() const {
  const double lower_median = rates()[(runs.size() - 1) / 2];
  return *std::ranges::find(runs, lower_median, &Measurement::rate);
}

std::string_view name_of(VariantState state) {
  return std::array{"measured", "skipped", "failed"}[static_cast<std::size_t>(state)];
}

double Comparison::ratio(const Variant& variant) const {
  const double first = std::ranges::find_if(variants, &Variant::has_figures)->median_rate();
  return first > 0 ? variant.median_rate() / first : 0;
}

std::vector<std::string> findings_about(const std::vector<Variant>& variants) {
  std::vector<std::string> findings;
  const Variant* first = nullptr;
  for (const Variant& variant : variants) {
    if (!variant.has_figures() || variant.median_rate() <= 0) continue;
    if (first == nullptr) {
      first = &variant;
    } else {
      findings.push_back(finding_about(*first, variant));
    }
  }
  return findings;
}

Verdict judge(const std::vector<Variant>& variants) {
  const Variant* mpi = measured_variant(variants, "mpi");
  const Variant* nccl = measured_variant(variants, "nccl");
  if (mpi == nullptr) return {"none", "none on MPI against NCCL, because mpi was not measured."};
  if (nccl == nullptr) return {"none", "none on MPI against NCCL, because nccl was not measured."};
  if (mpi->runs.front().nodes < 2) return {"none", "none, because one node uses no network."};
  if (nccl->median_rate() <= 0) return {"none", "none, because there were no bytes to move."};

  const std::string share =
      fmt::format("MPI reaches {:.1f}% of NCCL's rate", 100 * mpi->median_rate() / nccl->median_rate());
  const auto noisy = [&](const std::string& why) {
    return Verdict{"too noisy to tell",
                   fmt::format("too noisy to tell. {}, but {}. Raise --runs.", share, why)};
  };
  if (std::min(mpi->runs.size(), nccl->runs.size()) < fewest_runs_to_judge) {
    return noisy(fmt::format("it takes {} runs to see the noise", fewest_runs_to_judge));
  }
  const auto [mpi_low, mpi_high] = median_bounds(*mpi);
  const auto [nccl_low, nccl_high] = median_bounds(*nccl);
  const double least = mpi_low / nccl_high;
  const double most = mpi_high / nccl_low;
  if (least >= good_enough_ratio) {
    return {"mpi", fmt::format("use --backend=mpi. {}, so staging needs no GPU.", share)};
  }
  if (most < good_enough_ratio) {
    return {"nccl", fmt::format("use --backend=nccl. {}, more than 10% behind.", share)};
  }
  return noisy(fmt::format("the runs allow anything from {:.0f}% to {:.0f}%", 100 * least, 100 * most));
}

}  // namespace datastage
