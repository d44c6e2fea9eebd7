#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "datastage/rules/bundles.hpp"

namespace datastage {

/// --split, and the options that go with it.
struct SplitOptions {
  int copies = 1;
  std::vector<std::string> common_globs;
  std::uint64_t seed = 0;
};

/// A node's place in its group. Each group is a run of consecutive nodes, and holds one whole set of files.
struct Seat {
  int number = 0;
  int seats = 1;
};

/// The sizes of the groups differ by at most one. With fewer nodes than copies, each node is a group.
[[nodiscard]] Seat seat_of(int node, int nodes, int copies);

/// The seat that gets each bundle. The seats' numbers of bundles differ by at most one, and their bytes as
/// little as exchanging bundles can make them. The order of `bundles` does not matter.
[[nodiscard]] std::vector<int> deal_bundles(std::span<const Bundle> bundles, int seats, std::uint64_t seed);

}  // namespace datastage
