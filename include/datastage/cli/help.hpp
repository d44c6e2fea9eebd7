#pragma once

#include <string>

#include "datastage/cli/arguments.hpp"

namespace datastage {

[[nodiscard]] std::string help_text(const Program& program);
/// roff source for section 1 of the manual.
[[nodiscard]] std::string man_page(const Program& program);
/// A script for bash to source. It needs nothing from the bash-completion package.
[[nodiscard]] std::string bash_completion(const Program& program);

}  // namespace datastage
