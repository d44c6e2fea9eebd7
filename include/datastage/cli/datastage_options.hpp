#pragma once

#include "datastage/cli/arguments.hpp"
#include "datastage/engine/options.hpp"

namespace datastage {

[[nodiscard]] const Program& datastage_program();

/// Throws Error with Exit::usage.
[[nodiscard]] Options datastage_options(const Arguments& arguments);

}  // namespace datastage
