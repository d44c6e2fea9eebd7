#pragma once

#include "datastage/cluster/job.hpp"
#include "datastage/sink/workspace.hpp"

namespace datastage {

/// Collective over the world. Opens the workspace on every rank, having made sure that each node has its own
/// and that no other run is using it. Waits up to the job's timeout for such a run to end.
void claim(Job& job, Workspace& workspace);

}  // namespace datastage
