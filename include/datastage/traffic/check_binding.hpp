#pragma once

#include "datastage/engine/engine.hpp"

namespace datastage {

/// Collective over the world. --check-binding: drives each lane alone and then all together, watches the port
/// counters and prints the verdict on rank 0. Every rank returns its status.
[[nodiscard]] Exit check_binding(Engine& engine);

}  // namespace datastage
