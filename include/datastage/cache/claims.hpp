#pragma once

#include <functional>

#include "datastage/cache/users.hpp"
#include "datastage/sink/room.hpp"
#include "datastage/sys/thread_pool.hpp"

// A run fills its room only bit by bit, so the free space that another run sees meanwhile is partly spoken
// for. Each run therefore notes a claim, and runs that evict take turns to read the claims and add their own.

namespace datastage {

/// Notes that the run's partial tree is going to hold `total`.
void place_claim(const Workspace& workspace, Room total);

/// What the runs that are at work on `states` have claimed, and not yet filled.
[[nodiscard]] Room unfilled_claims(const std::vector<Target>& states);

/// While it lives, no other run in the same directory has a Turn.
///
/// A run locks its own state directory and those of all other runs that it sees. Of two runs, the later sees
/// the earlier, so they always want one lock in common. It takes all of the locks or none, and so cannot
/// deadlock.
class Turn {
 public:
  /// `find_others` lists the state directories beside `own`. Throws Error if it has to wait for a run that
  /// has made no progress for `timeout`.
  Turn(const Target& own, const std::function<std::vector<Target>()>& find_others, Seconds timeout,
       const ThreadPool& cancellable);

 private:
  [[nodiscard]] bool try_lock(const std::vector<Target>& states);

  std::vector<Flock> locks_;
};

}  // namespace datastage
