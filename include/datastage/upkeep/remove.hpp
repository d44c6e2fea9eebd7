#pragma once

#include "datastage/engine/engine.hpp"

namespace datastage {

/// Collective over the world. --remove: takes a copy and its state off every node.
void remove_copy(Engine& engine);

}  // namespace datastage
