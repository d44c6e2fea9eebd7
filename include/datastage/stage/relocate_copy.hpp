#pragma once

#include "datastage/job/job.hpp"
#include "datastage/sink/partial_tree.hpp"
#include "datastage/stage/store.hpp"
#include "datastage/walk/dataset.hpp"

namespace datastage {

/// Collective over the world. Once all data has moved, puts the entries that --relocate changes into the
/// partial tree, unless the published ones are right already, and names what it cannot relocate. It does not
/// read the source. `partial` is null on a node that has the original.
void relocate_copy(Job& job, const Dataset& dataset, Store& store, const PartialTree* partial);

}  // namespace datastage
