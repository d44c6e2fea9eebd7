#pragma once

#include "datastage/schedule/schedule.hpp"
#include "datastage/stage/holdings.hpp"

namespace datastage {

/// Collective over `lane`. Decides for each block whether any node needs it, and which node forwards it.
/// The source supplies what no node can vouch for, and what nodes disagree about.
/// The answer is for Schedule, and so is empty if no node has anything.
[[nodiscard]] std::vector<Supplier> choose_suppliers(Comm& lane, const Share& share,
                                                     const Holdings& holdings);

}  // namespace datastage
