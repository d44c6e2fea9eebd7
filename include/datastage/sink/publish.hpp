#pragma once

#include <vector>

#include "datastage/sink/partial_tree.hpp"
#include "datastage/sink/record.hpp"
#include "datastage/sys/thread_pool.hpp"

// The steps that change what users see. They are for the node's leader.

namespace datastage {

/// Renames everything in `partial` into place. A directory that is new moves whole, so a first run is a
/// single rename. Then removes the `withdrawn` entries of an earlier run, unless somebody has changed them or
/// put something in them, and last replaces the record. Returns the paths that it removed.
/// Stops between two entries once `threads` is cancelled.
[[nodiscard]] std::vector<std::string_view> publish(const Workspace& workspace, const PartialTree& partial,
                                                    std::vector<Listed> withdrawn, const ThreadPool& threads);

/// Notes that from now on, any change to the tree is somebody else's.
void seal_record(const Workspace& workspace);

}  // namespace datastage
