#pragma once

#include "datastage/engine/options.hpp"

// Checks that all ranks were asked for the same thing, and that all nodes see the same source.
// All are collective over the world, and end the job if they fail.

namespace datastage {

/// Of the options that decide what is staged, and which collectives run.
void require_same_options(Job& job, const Options& options);

/// Compares what the nodes find at the first few operands, and in the file of --files-from.
void require_same_operands(Job& job, const Options& options, const Dataset& dataset);

/// For --from. Whether this node finds the very files at the path of SOURCE that the first node does.
[[nodiscard]] bool sees_same_source(Job& job, const Dataset& dataset);

/// A mount point that the walk enters must be one on every node.
void require_same_mounts(Job& job, const Dataset& dataset);

}  // namespace datastage
