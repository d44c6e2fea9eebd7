#pragma once

#include <functional>

#include "datastage/schedule/read_list.hpp"
#include "datastage/stage/block_map.hpp"

namespace datastage {

/// Collective over `lane_comm`. Finds out for each block which nodes need it, and which node forwards it.
/// The source supplies what no node has a digest for, and what nodes disagree about.
[[nodiscard]] Demand find_demand(Comm& lane_comm, const Share& share, const BlockMap& blocks);

}  // namespace datastage
