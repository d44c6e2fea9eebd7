#pragma once

#include "datastage/sink/history.hpp"
#include "datastage/stage/leftovers.hpp"

namespace datastage {

// Finding out what a node has already. Nothing here removes or writes anything, so --dry-run does it too.
// All are collective over the world.

/// Fills in the store, and settles the fate of the leftovers. Returns what earlier runs have left.
History survey(Job& job, const Options& options, const Dataset& dataset, Store& store, Leftovers& leftovers,
               History::Partial partial);

/// Compares each entry with what is at its path, and with the records. Rows of other paths go to `leftovers`.
void survey_entries(Job& job, const Options& options, const Dataset& dataset, const History& history,
                    Store& store, Leftovers& leftovers);

/// Finds the blocks that are here, in the published tree or in unfinished files.
void survey_blocks(Job& job, const History& history, Store& store);

}  // namespace datastage
