#include <doctest/doctest.h>

#include "datastage/compare/results.hpp"
#include "datastage/compare/table.hpp"
#include "datastage/sys/process.hpp"

namespace datastage {
namespace {

Variant variant_with_rates(const std::string& name, const std::vector<std::uint64_t>& rates,
                           std::uint64_t nodes = 4) {
  Variant variant{.name = name};
  for (const std::uint64_t rate : rates) {
    variant.runs.push_back({.nodes = nodes, .bytes = rate, .seconds = 1});
  }
  return variant;
}

std::string verdict_on(const std::vector<std::uint64_t>& mpi, const std::vector<std::uint64_t>& nccl,
                       std::uint64_t nodes = 4) {
  return std::string{
      judge({variant_with_rates("mpi", mpi, nodes), variant_with_rates("nccl", nccl, nodes)}).choice};
}

TEST_CASE("the comparison's verdict follows the 10% rule") {
  CHECK(verdict_on({900, 900, 900}, {1000, 1000, 1000}) == "mpi");
  CHECK(verdict_on({899, 899, 899}, {1000, 1000, 1000}) == "nccl");
  CHECK(verdict_on({2000, 1000, 3000}, {1000, 500, 700}) == "mpi");
  CHECK(verdict_on({100, 400, 200}, {1000, 500, 700}) == "nccl");
}

TEST_CASE("the comparison gives no verdict that its runs do not support") {
  CHECK(verdict_on({950, 890, 960}, {1000, 1000, 1000}) == "too noisy to tell");
  CHECK(verdict_on({850, 850, 850}, {1000, 940, 1000}) == "too noisy to tell");
  CHECK(verdict_on({1000, 1000}, {1000, 1000}) == "too noisy to tell");
  CHECK(verdict_on({950, 100, 950, 950, 950}, {1000, 1000, 1000}) == "too noisy to tell");
  CHECK(verdict_on({950, 100, 950, 950, 950, 950}, {1000, 1000, 1000}) == "mpi");
  CHECK(verdict_on({1000, 1000, 1000}, {}) == "none");
  CHECK(verdict_on({0, 0, 0}, {0, 0, 0}) == "none");
  CHECK(verdict_on({1000, 1000, 1000}, {1000, 1000, 1000}, 1) == "none");
}

TEST_CASE("the comparison says what it has found without NCCL") {
  std::vector variants{variant_with_rates("mpi", {2600, 2500, 2700}), variant_with_rates("nccl", {}),
                       variant_with_rates("slow", {1000, 1000, 1000}), variant_with_rates("same", {2500}),
                       variant_with_rates("noisy", {2000, 5200, 9000})};
  CHECK(findings_about(variants) ==
        std::vector<std::string>{"Found: mpi is 2.6 times as fast as slow.",
                                 "Found: mpi is about as fast as same.",
                                 "Found: noisy is 2.0 times as fast as mpi, but their runs overlap."});
}

TEST_CASE("the comparison's table gives medians and spreads and ratios") {
  Comparison comparison{.variants = {{.name = "nccl", .state = VariantState::skipped, .reason = "no GPU"},
                                     variant_with_rates("a", {4000, 1000, 2000}),
                                     variant_with_rates("b\n", {900, 1100})}};
  comparison.variants[1].runs[2].nics = {{.name = "ib0", .bytes = 999'900}, {.name = "ib1"}};
  using Row = std::vector<std::string>;
  const auto rows = table_cells(comparison);
  CHECK(rows[1] == Row{"nccl", "skipped: no GPU"});
  CHECK(rows[2] == Row{"a", "2 kB/s", "150.0%", "1.00", "1.00 s", "0.00 s", "ib0 1 MB, ib1 unavailable"});
  CHECK(rows[3] == Row{"b\\n", "1 kB/s", "20.0%", "0.50", "1.00 s", "0.00 s", "unavailable"});
}

TEST_CASE("commands to compare are split like a shell's but not expanded") {
  CHECK(shell_words(" srun  -N 4 \\\r\n -l\r\n") == Command{"srun", "-N", "4", "-l"});
  CHECK(shell_words(R"(a'b c' "d \" \e" f\ g '' '\')") == Command{"ab c", R"(d " \e)", "f g", "", "\\"});
  CHECK(shell_words("$(x) *;") == Command{"$(x)", "*;"});
  CHECK_FALSE(shell_words("it's"));
}

}  // namespace
}  // namespace datastage
