// Which files --split keeps together, and how it deals them.

#include "datastage/rules/deal.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <random>

using namespace datastage;

namespace {

struct SeatTotals {
  std::vector<std::uint64_t> counts;
  std::vector<std::uint64_t> bytes;
};

SeatTotals totals_of_deal(const std::vector<Bundle>& bundles, int seats, std::uint64_t seed) {
  SeatTotals totals{std::vector<std::uint64_t>(seats), std::vector<std::uint64_t>(seats)};
  const std::vector<int> dealt = deal_bundles(bundles, seats, seed);
  for (std::size_t index = 0; index < bundles.size(); ++index) {
    ++totals.counts.at(dealt[index]);
    totals.bytes.at(dealt[index]) += bundles[index].bytes;
  }
  return totals;
}

std::uint64_t spread_in(const std::vector<std::uint64_t>& values) {
  return std::ranges::max(values) - std::ranges::min(values);
}

std::vector<Bundle> bundles_of_sizes(const std::vector<std::uint64_t>& sizes) {
  std::vector<Bundle> bundles;
  for (const std::uint64_t size : sizes) bundles.push_back({bundles.size(), size, 1});
  return bundles;
}

}  // namespace

TEST_CASE("deal: a stem lacks the extensions, but keeps the numbers") {
  for (const char* path :
       {"/d.x/a", "/d.x/a.bin", "/d.x/a.tar.gz", "/d.x/a.h5.idx", "/d.x/a.hdf5", "/d.x/a.7z"}) {
    CHECK(stem_of(path) == "/d.x/a");
  }
  for (const char* path : {"/a.0001", "/a.part2", "/a.tfrecord-00001-of-00064", "/.hidden", "/a.", ""}) {
    CHECK(stem_of(path) == path);
  }
  CHECK(stem_of("/c4-train.00007-of-01024.json.gz") == "/c4-train.00007-of-01024");
}

TEST_CASE("deal: counts are equal within one, and bytes nearly, at any number of nodes") {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    std::mt19937_64 dice{seed};
    const int seats = seed == 0 ? 2048 : static_cast<int>(1 + dice() % 40);
    std::vector<std::uint64_t> sizes(std::uint64_t{10} * seats + dice() % 200);
    std::lognormal_distribution<double> size{16, 0.5};
    for (std::uint64_t& bytes : sizes) bytes = std::llround(size(dice));
    const SeatTotals totals = totals_of_deal(bundles_of_sizes(sizes), seats, seed);
    CHECK(spread_in(totals.counts) <= 1);
    CHECK(spread_in(totals.bytes) <= totals.bytes.front() / 100);
  }
}

TEST_CASE("deal: the node with a huge file gets the smallest others, and the fewest") {
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    const SeatTotals totals = totals_of_deal(bundles_of_sizes({1000, 50, 50, 50, 50, 50, 1, 1, 1}), 2, seed);
    CHECK(std::ranges::max(totals.bytes) == 1003);
  }
}

TEST_CASE("deal: the order of the bundles does not matter, and the seed does") {
  std::vector<Bundle> bundles = bundles_of_sizes(std::vector<std::uint64_t>(100, 7));
  const std::vector<int> first = deal_bundles(bundles, 4, 0);
  CHECK(deal_bundles(bundles, 4, 1) != first);
  std::ranges::reverse(bundles);
  std::vector<int> reversed = deal_bundles(bundles, 4, 0);
  std::ranges::reverse(reversed);
  CHECK(reversed == first);
}

TEST_CASE("deal: the groups are runs of nodes, as equal as can be") {
  for (int nodes = 1; nodes < 30; ++nodes) {
    for (int copies = 1; copies <= nodes; ++copies) {
      int groups = 0;
      for (int first = 0; first < nodes; ++groups) {
        const int seats = seat_of(first, nodes, copies).seats;
        CHECK((seats == nodes / copies || seats == nodes / copies + 1));
        CHECK(seat_of(first + seats - 1, nodes, copies).number == seats - 1);
        first += seats;
      }
      CHECK(groups == copies);
    }
  }
}
