#pragma once

#include "datastage/job/job.hpp"
#include "datastage/sink/history.hpp"
#include "datastage/sink/partial_tree.hpp"
#include "datastage/stage/store.hpp"

namespace datastage {

/// Collective over the world. If an earlier run was cut short, says how much of `total_bytes` is there
/// already, moves its files that are of use into the partial tree, and removes the others. `partial` is null
/// on a node that has the original.
void resume_earlier_runs(Job& job, const Store& store, const History& history, PartialTree* partial,
                         std::uint64_t total_bytes);

}  // namespace datastage
