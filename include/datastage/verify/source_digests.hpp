#pragma once

#include "datastage/engine/engine.hpp"

namespace datastage {

/// Collective over the world. The digest of each block of this lane's share, as the source has it now. Each
/// node reads a part.
[[nodiscard]] std::vector<Digest> hash_source(Engine& engine, const Workload& workload);

}  // namespace datastage
