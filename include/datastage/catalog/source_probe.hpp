#pragma once

#include <map>

#include "datastage/job/job.hpp"
#include "datastage/walk/dataset.hpp"

namespace datastage {

/// Collective over the world. Finds the nodes whose mount of the source is missing, broken or hung while
/// that of others works, and why. It does not wait for a call that hangs.
///
/// A node that has the same file system as the others, but not the operand, is not among them. There the
/// source differs, and the run is to fail.
[[nodiscard]] std::map<NodeId, std::string> find_nodes_without_source(Job& job, const SourceOptions& options);

}  // namespace datastage
