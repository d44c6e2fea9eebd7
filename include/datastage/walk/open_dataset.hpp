#pragma once

#include "datastage/source/connect.hpp"
#include "datastage/walk/dataset.hpp"
#include "datastage/walk/walkers.hpp"

namespace datastage {

/// Whether operands of one name meet in the staged tree, as with cp, or each has a place of its own.
enum class Placement : std::uint8_t { by_name, apart };

/// Collective over the world. Rank 0 reads --files-from, opens the source and has the operands looked up.
/// Those that cannot be read are reported together. A list with more than `most_lines` lines is refused.
[[nodiscard]] Dataset open_dataset(const Walkers& walkers, const SourceOptions& options,
                                   const OpenSource& open, Placement placement,
                                   std::uint64_t most_lines = max_entries);

}  // namespace datastage
