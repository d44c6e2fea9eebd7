#pragma once

#include "datastage/sink/local_copy.hpp"
#include "datastage/stage/block_map.hpp"
#include "datastage/stage/entry_states.hpp"
#include "datastage/stage/found_copy.hpp"

namespace datastage {

/// A node's copy, with what one lane knows about it. The survey fills that in, and moving and publishing keep
/// it up to date.
struct Store : LocalCopy {
  Store(ThreadPool& threads, const Workspace& workspace, const Share& share)
      : LocalCopy{threads, workspace, share}, found(share.entries.owned()), states{share}, blocks{share} {}

  std::vector<FoundCopy> found;  ///< By owned entry.
  EntryStates states;
  BlockMap blocks;
};

}  // namespace datastage
