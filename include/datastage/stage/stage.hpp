#pragma once

#include "datastage/engine/engine.hpp"

namespace datastage {

/// Collective over the world. Returns once every node holds a complete, checked copy.
void stage(Engine& engine);

/// Collective over the world. Prints what stage() would leave on rank 0's node, and what it would move and
/// remove. It fails the job wherever stage() would refuse.
void dry_run(Engine& engine);

}  // namespace datastage
