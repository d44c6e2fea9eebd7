#pragma once

#include "datastage/model/share.hpp"
#include "datastage/sink/target.hpp"
#include "datastage/stage/options.hpp"

// The steps that staging, --dry-run and --verify have in common. All are collective over the world.

namespace datastage {

/// What the job is to leave on every node.
struct Catalog {
  Share share;              ///< This rank's lane.
  std::uint64_t files = 0;  ///< Names of regular files, in all lanes.
  std::uint64_t bytes = 0;  ///< Of data: hard links count once, and holes not at all.
  Digest request = 0;       ///< Equal for runs that choose from the same sources in the same way.
  Digest listing = 0;       ///< Equal for runs that find the same paths.
};

/// Rank 0 looks up the operands and shares them. Checks that the ranks were given the same options.
[[nodiscard]] Dataset find_dataset(Job& job, const Options& options);

/// Settles what the last operand means, the same way on every node.
[[nodiscard]] Target find_target(Job& job, const Options& options, const Dataset& dataset);

/// Walks the source and gives each lane its share.
[[nodiscard]] Catalog make_catalog(Job& job, const Options& options, Dataset& dataset, const Target& target);

}  // namespace datastage
