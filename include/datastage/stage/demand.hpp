#pragma once

#include <functional>

#include "datastage/schedule/read_list.hpp"
#include "datastage/stage/block_map.hpp"

namespace datastage {

/// How a run spreads the data.
enum class Spread : std::uint8_t {
  to_all,    ///< What nearly all nodes need is all-gathered.
  from_one,  ///< Everything is relayed, since an all-gather would have the only reader send each byte twice.
  split,     ///< A node gets only what it needs, and reads that itself where it can.
};

/// Collective over `lane_comm`. Finds out for each block which nodes need it, and which node forwards it.
/// The source supplies what no node has a digest for, and what nodes disagree about.
[[nodiscard]] Demand find_demand(Comm& lane_comm, const Share& share, const BlockMap& blocks, Spread spread);

}  // namespace datastage
