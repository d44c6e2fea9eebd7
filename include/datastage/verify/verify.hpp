#pragma once

#include "datastage/engine/engine.hpp"

namespace datastage {

/// Collective over the world. Compares every node's copy with the source, prints what differs and changes
/// nothing. The source is read once in the whole job, and only digests travel.
/// Returns whether all copies are right. Extra entries are listed, but do not make a copy wrong.
[[nodiscard]] bool verify(Engine& engine);

}  // namespace datastage
