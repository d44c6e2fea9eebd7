#pragma once

#include "datastage/engine/engine.hpp"

namespace datastage {

/// Collective over the world. --status: lists the copies that the nodes have in a directory.
void show_status(Engine& engine);

}  // namespace datastage
