#pragma once

#include "datastage/engine/options.hpp"
#include "datastage/model/share.hpp"
#include "datastage/sink/target.hpp"

// The steps that staging, --dry-run and --verify have in common. All are collective over the world.

namespace datastage {

/// What the job is to leave on every node.
struct Catalog {
  Share share;                           ///< This rank's lane.
  std::uint64_t files = 0;               ///< Names of regular files, in all lanes.
  std::uint64_t bytes = 0;               ///< Of data: hard links count once, and holes not at all.
  std::unique_ptr<Selection> selection;  ///< Until the survey is over.
  std::vector<Digest> origins;           ///< By operand, as in Row.
  /// The origins that a record of version 1 has for these operands, with these filters and with none.
  std::array<Digest, 2> version_1_origins{};
  Clock::time_point walk_end;

  [[nodiscard]] bool is_origin(Digest origin, std::uint32_t operand) const {
    return origin == origins[operand] || std::ranges::count(version_1_origins, origin) > 0;
  }
};

/// Rank 0 looks up the operands and shares them. Checks that all nodes see the same ones.
[[nodiscard]] Dataset find_dataset(Job& job, const Options& options, const OpenSource& open);

/// Settles what the last operand means, the same way on every node.
[[nodiscard]] Target find_target(Job& job, const Options& options, const Dataset& dataset);

/// Walks the source and gives each lane its share.
[[nodiscard]] Catalog make_catalog(Job& job, const Options& options, Dataset& dataset, const Target& target);

/// The one line about entries whose copies are narrower than their sources.
[[nodiscard]] std::string narrower_warning(const Problems& narrowed);

}  // namespace datastage
