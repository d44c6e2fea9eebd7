#include "datastage/stage/resume.hpp"

#include <fmt/core.h>

#include "datastage/stage/remove_together.hpp"

namespace datastage {
namespace {

void adopt_resumed_files(const Store& store, const History& history, const PartialTree& partial) {
  store.for_each_owned([&](std::uint32_t index, TreeCursor& /*published*/) {
    if (!store.states.is_resumed(index)) return;
    const Entry& entry = store.entries()[index];
    if (auto tree = history.unfinished_tree_with(entry.path())) partial.adopt(tree->at(entry.path()), entry);
  });
}

/// The digests of proven files are in the record, which stays.
void journal_held_blocks(const Store& store, PartialTree& partial) {
  std::vector<BlockDigest> held;
  for (const Extent& extent : store.share().extents) {
    if (store.states.is_proven(extent.entry)) continue;
    for (std::uint32_t nth = 0; nth < extent.blocks; ++nth) {
      if (store.blocks.is_held(extent.index + nth)) held.push_back(store.blocks.for_log(extent, nth));
    }
  }
  partial.journal().append(held);
}

}  // namespace

void resume_earlier_runs(Job& job, const Store& store, const History& history, PartialTree* partial,
                         std::uint64_t total_bytes) {
  if (!job.cluster().world.any(history.has_unfinished_runs())) return;
  const auto is_held = [&](std::uint64_t block) { return store.blocks.is_held(block); };
  if (const std::uint64_t bytes = store.blocks.bytes_on_any_node(job.cluster(), is_held); bytes > 0) {
    job.inform(fmt::format("datastage: resuming: {} of {} ({}%) is already there", format_size(bytes),
                           format_size(total_bytes), 100 * bytes / total_bytes));
  }
  // The old journals go only once this run's own has all that is still of use in them.
  job.step([&] {
    if (partial == nullptr) return;
    adopt_resumed_files(store, history, *partial);
    journal_held_blocks(store, *partial);
  });
  remove_together(job, store.workspace().state(), state_name::salvage);
}

}  // namespace datastage
