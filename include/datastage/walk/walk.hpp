#pragma once

#include <deque>
#include <functional>

#include "datastage/walk/inspector.hpp"
#include "datastage/walk/walkers.hpp"

namespace datastage {

struct WalkLimits {
  std::uint64_t entries = max_entries;  ///< A source with more is refused.
  /// About the bytes of the entries that all walkers together find in one round. By default it suits the
  /// number of walkers.
  std::optional<std::uint64_t> round_bytes;
};

/// The lane that an entry is to go to.
using LaneOf = std::function<std::size_t(const Entry&)>;

/// Follows a walk as it goes. Its methods are collective over the world.
class WalkObserver {
 public:
  virtual ~WalkObserver() = default;
  /// The entries that a round has found for this rank's lane.
  virtual void hear_entries(std::string_view entries, bool are_more_coming) = 0;
  /// The walk starts again.
  virtual void forget_entries() = 0;
};

/// Collective over the world. Lists and inspects everything in the dataset once, and returns the entries of
/// this rank's lane, as Entry::append_to() writes them.
///
/// The walk goes in rounds. Walkers list the directories that they find, and offer the names as tasks. In
/// each round, rank 0 deals a bounded part of the tasks out evenly, the walkers look those names up while
/// they go on listing, and the entries that they find go to their lanes on all nodes.
///
/// If a directory gains or loses names meanwhile, the walk starts again. Unreadable entries do not stop it;
/// they end up in the inspector's `errors`.
[[nodiscard]] std::deque<std::string> walk(const Walkers& walkers, Inspector& inspector,
                                           const LaneOf& lane_of, const WalkLimits& limits = {},
                                           WalkObserver* observer = nullptr);

}  // namespace datastage
