#pragma once

#include "datastage/walk/tree_map.hpp"

// Which links stay links by default. One that leaves the tree is replaced by the data that it leads to,
// unless it leads to a program, into the operating system or nowhere.

namespace datastage {

/// Whether `text` is absolute and the operand is the root of a container or a chroot, where the link means
/// something else than on this host.
[[nodiscard]] bool belongs_to_a_root_tree(Source& source, const Operand& operand, std::string_view text);

/// The text that a link in `folder` needs so that its copy leads to `target`, or to the copy of that,
/// wherever the tree is put. That is its own `text` where possible. Nothing if the link is to be followed.
[[nodiscard]] std::optional<std::string> text_to_keep(Source& source, const TreeMap& map,
                                                      const WalkPath& folder, const std::string& text,
                                                      const Resolved& target);

}  // namespace datastage
