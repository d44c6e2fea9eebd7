#pragma once

#include <string>

#include "datastage/cli/arguments.hpp"

namespace datastage {

[[nodiscard]] std::string help_text(const Program& program);

}  // namespace datastage
