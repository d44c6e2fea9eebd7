#pragma once

#include "datastage/job/job.hpp"
#include "datastage/sink/workspace.hpp"

namespace datastage {

/// Collective over the world. Opens the workspace on every rank, having made sure that each node has its own
/// and that no other run is using it. Waits for such a run while it makes progress.
void lock_destination(Job& job, Workspace& workspace);

/// Collective over the world. As lock_destination(), but on the leaders only, and also where the disk is
/// full.
void lock_for_removal(Job& job, Workspace& workspace);

/// For a job that takes over from one that has locked the workspace.
void keep_destination_locked(Job& job, Workspace& workspace);

/// After a good run, before the workspace is destroyed.
void release_destination(Job& job);

}  // namespace datastage
