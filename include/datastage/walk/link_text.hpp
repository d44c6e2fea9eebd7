#pragma once

#include "datastage/walk/tree_map.hpp"

// Which links stay links by default. One that leaves the tree is replaced by the data that it leads to,
// unless it leads to a program, into the operating system or nowhere.

namespace datastage {

/// Whether the directory looks like the root of a container or a chroot.
[[nodiscard]] bool is_root_tree(Source& source, const std::string& directory);

/// The text that a link in `directory` needs so that its copy leads to `target`, or to the copy of that,
/// wherever the tree is put. That is its own `text` where possible. Nothing if the link is to be followed.
/// It may throw ListNotHeld.
[[nodiscard]] std::optional<std::string> text_to_keep(Source& source, const TreeMap& map,
                                                      const WalkPath& directory, const std::string& text,
                                                      const Resolved& target);

}  // namespace datastage
