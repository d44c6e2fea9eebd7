#pragma once

#include "datastage/sink/history.hpp"
#include "datastage/stage/leftovers.hpp"

// Finding out what a node has already. Nothing here removes or writes anything, so --dry-run does it too.

namespace datastage {

/// Collective over the world. Compares each entry with what is at its path, and with the records. Rows of
/// other paths go to `leftovers`.
void survey_entries(const Staging& staging, const History& history, Leftovers& leftovers);

/// Collective over the world. Finds the blocks that are here, in the published tree or in unfinished files.
void survey_blocks(const Staging& staging, const History& history);

/// Collective over the world. Ends the job unless the rest fits on every node, beside `buffer_bytes` of this
/// rank's memory. Returns whether this node must remove its leftovers first.
[[nodiscard]] bool check_room(const Staging& staging, const Leftovers& leftovers, std::uint64_t buffer_bytes);

}  // namespace datastage
