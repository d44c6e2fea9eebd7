#pragma once

#include "datastage/sink/partial_tree.hpp"
#include "datastage/sink/record.hpp"
#include "datastage/stage/catalog.hpp"
#include "datastage/stage/holdings.hpp"

namespace datastage {

/// What the steps of one staging run share on a rank.
struct Staging {
  Job& job;
  const Options& options;
  const Dataset& dataset;
  const Catalog& catalog;
  Workspace& workspace;
  PartialTree& partial;
  Journal& journal;
  const Record& record;  ///< Of the last good run.
  Holdings& holdings;

  [[nodiscard]] const Share& share() const { return catalog.share; }

  /// Calls `visit(index, published)` for each entry that this lane owns, on the job's threads.
  void for_each_owned(const std::function<void(std::uint32_t, TreeCursor&)>& visit,
                      std::size_t grain = 256) const {
    job.threads().for_runs(share().entries.owned(), grain, [&](std::size_t begin, std::size_t end) {
      TreeCursor published = workspace.published();
      for (std::size_t index = begin; index < end; ++index)
        visit(static_cast<std::uint32_t>(index), published);
    });
  }
};

/// Collective over the world. Finds out what this node has already, takes over what a killed run left, and
/// refuses if the rest does not fit beside `buffer_bytes` of this rank's memory.
void survey(const Staging& staging, std::uint64_t buffer_bytes);

/// Collective over the world. Syncs the partial tree, and once every node has, gives it its final names.
void finish(const Staging& staging);

}  // namespace datastage
