#pragma once

#include "datastage/sink/partial_tree.hpp"
#include "datastage/sink/record.hpp"
#include "datastage/stage/catalog.hpp"
#include "datastage/stage/holdings.hpp"
#include "datastage/stage/local_copy.hpp"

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
  void for_each_owned(const VisitIndex& visit, std::size_t longest_run = 256) const {
    for_each_published(job.threads(), workspace, share().entries.owned(), visit, longest_run);
  }
};

/// Collective over the world. Finds out what this node has already, takes over what a killed run left, and
/// refuses if the rest does not fit beside `buffer_bytes` of this rank's memory.
void survey(const Staging& staging, std::uint64_t buffer_bytes);

/// Collective over the world. Syncs the partial tree, and once every node has, gives it its final names.
void finish(const Staging& staging);

}  // namespace datastage
