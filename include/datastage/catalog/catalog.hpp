#pragma once

#include "datastage/engine/options.hpp"
#include "datastage/model/share.hpp"
#include "datastage/sink/target.hpp"
#include "datastage/source/connect.hpp"
#include "datastage/walk/walk.hpp"

// The steps that staging, --dry-run and --verify have in common. All are collective over the world.

namespace datastage {

/// What the job is to leave on every node.
struct Catalog {
  Share share;              ///< This rank's lane.
  std::uint64_t files = 0;  ///< Names of regular files, in all lanes.
  std::uint64_t bytes = 0;  ///< Of data: hard links count once, and holes not at all.
};

/// Looks up the operands and shares them. Checks that all nodes see the same ones.
[[nodiscard]] Dataset find_dataset(Job& job, const Options& options, const OpenSource& open);

/// Settles what the last operand means, the same way on every node.
[[nodiscard]] Target find_target(Job& job, const Options& options, const Dataset& dataset);

/// Walks the source and gives each lane its share. The observer is told of the walk only if every entry that
/// it finds will have to be made on every node.
[[nodiscard]] Catalog make_catalog(Job& job, const Options& options, const Dataset& dataset,
                                   const Target& target, WalkObserver* observer);

/// Who might come as far as the root of the copy.
[[nodiscard]] Audience reach_on_any_node(Job& job, const Target& target);

/// Takes entries that are in the lanes of their paths, and moves the names of each file into one lane.
void regroup_hard_links(Job& job, Manifest& entries);

/// From the entries that this rank's lane owns.
[[nodiscard]] Catalog catalog_of(const Cluster& cluster, Manifest owned);

/// The one line about entries whose copies are narrower than their sources.
[[nodiscard]] std::string narrower_warning(const Problems& narrowed);

}  // namespace datastage
