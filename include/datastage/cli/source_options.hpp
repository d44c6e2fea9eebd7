#pragma once

#include "datastage/cli/arguments.hpp"
#include "datastage/walk/dataset.hpp"

namespace datastage {

/// `options`, followed by those that choose what a walk finds, followed by `rest`.
[[nodiscard]] std::vector<Option> with_source_options(std::vector<Option> options,
                                                      const std::vector<Option>& rest);

/// All but the operands and -r.
[[nodiscard]] SourceOptions source_options(const Arguments& arguments);

}  // namespace datastage
