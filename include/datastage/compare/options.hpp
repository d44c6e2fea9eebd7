#pragma once

#include "datastage/cli/arguments.hpp"
#include "datastage/compare/experiment.hpp"

namespace datastage {

[[nodiscard]] const Program& compare_program();

/// Throws Error with Exit::usage.
[[nodiscard]] Experiment experiment_from(const Arguments& arguments);

}  // namespace datastage
