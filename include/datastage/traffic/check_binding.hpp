#pragma once

#include "datastage/stage/stage.hpp"

namespace datastage {

/// Collective over the world. --check-binding: drives each lane alone and then all together, watches the port
/// counters and prints the verdict on rank 0. Every rank returns its status.
[[nodiscard]] Exit check_binding(Job& job, const Options& options, const Binding& binding, RunStats& stats);

}  // namespace datastage
