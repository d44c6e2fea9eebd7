#pragma once

#include "datastage/schedule/schedule.hpp"
#include "datastage/stage/block_map.hpp"

namespace datastage {

/// Collective over `lane_comm`. Decides for each block whether any node needs it, and which node forwards it.
/// The source supplies what no node has a digest for, and what nodes disagree about.
/// The answer is for Schedule, and so is empty if no node has anything.
[[nodiscard]] std::vector<Supplier> choose_suppliers(Comm& lane_comm, const Share& share,
                                                     const BlockMap& blocks);

}  // namespace datastage
