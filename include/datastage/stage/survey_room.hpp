#pragma once

#include "datastage/engine/engine.hpp"
#include "datastage/stage/leftovers.hpp"
#include "datastage/stage/old_versions.hpp"

namespace datastage {

/// What a node must remove of its own copy before the new one fits.
struct RoomPlan {
  OldVersions old_versions;
  bool removes_leftovers = false;
  bool removes_old_versions = false;
};

/// Collective over the world. Fails the job if it would replace a copy that another job uses, or unless what
/// is missing fits on every node, beside `buffer_bytes` of this rank's memory. Otherwise it claims that room,
/// and evicts other copies if need be and --evict allows. A dry run only names those.
[[nodiscard]] RoomPlan secure_room(Engine& engine, Store& store, const Leftovers& leftovers,
                                   std::uint64_t buffer_bytes);

}  // namespace datastage
