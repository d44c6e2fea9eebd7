#pragma once

#include "datastage/sink/record.hpp"
#include "datastage/sink/tree.hpp"

namespace datastage {

/// Whether what was `found` at `path` is this user's, and still what the row describes. A file that has been
/// touched is read to find out.
[[nodiscard]] bool is_unchanged(const Row& row, std::string_view path, const Status& found, TreeCursor& tree);

/// As is_unchanged(), but it does not read a file whose row has no stamp, as in a record of version 1. That
/// is good enough for an estimate, and not for removing the file.
[[nodiscard]] bool seems_unchanged(const Row& row, std::string_view path, const Status& found,
                                   TreeCursor& tree);

}  // namespace datastage
