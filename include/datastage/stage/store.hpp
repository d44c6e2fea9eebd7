#pragma once

#include "datastage/sink/local_copy.hpp"
#include "datastage/sink/rewrite.hpp"
#include "datastage/stage/block_map.hpp"
#include "datastage/stage/entry_states.hpp"
#include "datastage/stage/found_copy.hpp"

namespace datastage {

/// A node's copy, with what one lane knows about it. The survey fills that in, and moving and publishing keep
/// it up to date.
struct Store : LocalCopy {
  Store(ThreadPool& threads, const Workspace& workspace, const Share& share)
      : LocalCopy{threads, workspace, share}, found(share.entries.owned()), states{share}, blocks{share} {}

  /// How an entry's published copy differs from its source, if --relocate has changed it.
  [[nodiscard]] const Rewrite* published_rewrite(std::uint32_t index) const {
    return published_rewrites.find(entries().first_name(index));
  }
  /// Likewise for the copy that this run leaves.
  [[nodiscard]] const Rewrite* final_rewrite(std::uint32_t index) const {
    const std::uint32_t first = entries().first_name(index);
    return (states.is_rebuilt(first) ? partial_rewrites : published_rewrites).find(first);
  }

  std::vector<FoundCopy> found;  ///< By owned entry.
  EntryStates states;
  BlockMap blocks;
  Rewrites published_rewrites;
  Rewrites partial_rewrites;
};

}  // namespace datastage
