#pragma once

#include "datastage/job/job.hpp"
#include "datastage/sink/local_copy.hpp"

namespace datastage {

/// Collective over the world. Finds what the directories of the copy hold besides the entries of this run.
/// Calls `visit` with each such path, on the main thread of every lane of the node. `on_unreadable` gets the
/// directories of this lane that cannot be listed, on any thread.
void for_each_extra(Job& job, const LocalCopy& copy, const std::function<void(std::string_view)>& visit,
                    const std::function<void(std::string_view, const Error&)>& on_unreadable);

}  // namespace datastage
