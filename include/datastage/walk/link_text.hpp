#pragma once

#include "datastage/walk/tree_map.hpp"

namespace datastage {

/// The text that a link in `folder` needs so that its copy leads to the copy of `target`, wherever the tree
/// is put. That is its own `text` where possible. Nothing if the target is not staged.
[[nodiscard]] std::optional<std::string> text_within_tree(Source& source, const TreeMap& map,
                                                          const Spot& folder, const std::string& text,
                                                          const Resolved& target);

}  // namespace datastage
