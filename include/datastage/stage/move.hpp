#pragma once

#include "datastage/engine/engine.hpp"
#include "datastage/sink/partial_tree.hpp"
#include "datastage/stage/store.hpp"

namespace datastage {

/// Collective over the world. Fills the partial tree with what this node lacks.
void move_blocks(Engine& engine, const Workload& workload, const Exchange& exchange, Store& store,
                 PartialTree& partial);

}  // namespace datastage
