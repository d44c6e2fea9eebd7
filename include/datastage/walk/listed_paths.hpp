#pragma once

#include "datastage/model/operand.hpp"
#include "datastage/model/path_list.hpp"
#include "datastage/source/source.hpp"
#include "datastage/walk/list_file.hpp"

// What the names of a --files-from list mean. Both functions throw Error for a name that is refused.

namespace datastage {

/// With a SOURCE: the paths below that directory, as "/a/b", or "/" for the directory itself.
[[nodiscard]] PathList read_listed_paths(ListFile& list, Source& source, const Operand& directory);

/// Without one: the operands, as they are typed.
[[nodiscard]] PathList read_listed_operands(ListFile& list);

}  // namespace datastage
