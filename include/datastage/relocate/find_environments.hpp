#pragma once

#include "datastage/engine/options.hpp"
#include "datastage/relocate/environment.hpp"
#include "datastage/sink/local_copy.hpp"

// What the list of entries alone tells about Python environments.

namespace datastage {

/// Collective over `node_comm`. The conda environments and venvs of all lanes, sorted by root. Their only old
/// prefixes are their paths in the source.
[[nodiscard]] std::vector<Environment> find_environments(Comm& node_comm, const Dataset& dataset,
                                                         const Manifest& entries);

/// Collective over the world. With --relocate, fails the job if an environment could not work on some node.
/// Without, says in one line if the source is an environment.
void check_environments(Job& job, const Options& options, const Dataset& dataset, const LocalCopy& copy);

}  // namespace datastage
