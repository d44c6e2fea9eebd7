#pragma once

#include "datastage/sink/history.hpp"
#include "datastage/sink/partial_tree.hpp"
#include "datastage/stage/leftovers.hpp"

namespace datastage {

/// Collective over the world. Syncs the partial tree, and once every node has, gives it its final names,
/// removes the leftovers that are to go, and writes the record. `partial` is null on a node that has the
/// original.
void publish(Engine& engine, Workload& workload, Store& store, const PartialTree* partial,
             const History& history, Leftovers& leftovers);

}  // namespace datastage
