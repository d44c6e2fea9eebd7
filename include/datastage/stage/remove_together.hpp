#pragma once

#include "datastage/job/job.hpp"
#include "datastage/sys/file.hpp"

namespace datastage {

/// Collective over the world. As remove_tree(), with all threads of all lanes of each node.
void remove_together(Job& job, const File& parent, const std::string& name);

}  // namespace datastage
