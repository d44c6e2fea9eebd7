#pragma once

#include <vector>

#include "datastage/sink/partial_tree.hpp"
#include "datastage/sink/record.hpp"

// The steps that change what users see. They are for the node's leader.

namespace datastage {

/// Removes entries that an earlier run staged, unless somebody has changed them or put something in them.
void remove_withdrawn(const Workspace& workspace, std::vector<Listed> withdrawn);

/// Renames everything in `partial` into place. A directory that is new moves whole, so a first run is a
/// single rename. Then the new record replaces the old.
void publish(const Workspace& workspace, const PartialTree& partial);

/// Notes that from now on, any change to the tree is somebody else's.
void seal_record(const Workspace& workspace);

}  // namespace datastage
