#include "datastage/stage/stage.hpp"

#include <fmt/core.h>

#include "datastage/stage/listing.hpp"
#include "datastage/stage/mover.hpp"
#include "datastage/stage/publish.hpp"
#include "datastage/stage/relocate_copy.hpp"
#include "datastage/stage/resume.hpp"
#include "datastage/stage/survey.hpp"
#include "datastage/stage/survey_room.hpp"
#include "datastage/sys/bits.hpp"

namespace datastage {
namespace {

/// Beyond this many new files on a node, one sync of the file system is cheaper than one for each.
constexpr std::uint64_t most_files_synced_singly = 64;

/// Collective over `node_comm`.
bool may_write_few_files(Comm& node_comm, const Store& store) {
  std::uint64_t count = 0;
  for (std::uint32_t index = 0; index < store.entries().owned(); ++index) {
    const bool may_differ = store.entries().has_content(index) && !store.states.is_proven(index);
    if (may_differ || store.states.is_rebuilt(index)) ++count;
  }
  return node_comm.reduced(count, Reduce::sum) <= most_files_synced_singly;
}

/// Collective over the world. Prints the files that any node has copied.
void print_staged(Job& job, const Store& store) {
  const Manifest& entries = store.entries();
  Bits is_copied;
  for (std::uint32_t index = 0; index < entries.owned(); ++index)
    is_copied.push_back(store.states.is_rebuilt(index));
  job.cluster().lane_comm->reduce(is_copied.words(), Reduce::bit_or);
  print_entries(job, entries, [&](std::uint32_t index) -> std::string {
    const Entry& entry = entries[index];
    if (entry.kind != Kind::file || !is_copied[index]) return {};
    return fmt::format("STAGE {} bytes={}\n", escaped(store.workspace().target().shown_path(entry.path())),
                       entry.size);
  });
}

/// They have been removed, and so cannot be forwarded.
void forget_unwanted_files(Store& store) {
  for (const Extent& extent : store.share().extents) {
    const bool is_gone = !store.share().is_wanted(extent.entry) && store.states.is_proven(extent.entry);
    if (is_gone) store.blocks.set_held(extent, Held::nowhere);
  }
}

void stage_workload(Engine& engine, Workload& workload, Exchange& exchange, Mover& mover) {
  Job& job = engine.job();
  const Cluster& cluster = job.cluster();
  const Options& options = engine.options();
  const Catalog& catalog = workload.catalog;

  Store store{job.threads(), workload.workspace, catalog.share};
  Leftovers leftovers{job, workload, store, options.removal};
  const auto whose_partial =
      mover.has_begun() ? History::Partial::of_this_run : History::Partial::of_earlier_run;
  const History history = survey(job, options, workload.dataset, store, leftovers, whose_partial);
  if (engine.roster().spare_nodes() == 0) workload.dataset.drop_list();  // The buffers come next.
  exchange.fit(catalog.share.blocks);
  const std::uint64_t buffer_bytes = std::min(exchange.pool_bytes(), catalog.bytes / cluster.lanes);
  RoomPlan room = secure_room(engine, store, leftovers, buffer_bytes);

  // No node refuses the run, so from here on it may change what is there.
  if (options.removal == Removal::all) leftovers.remove(room.removes_leftovers);
  if (room.removes_leftovers) forget_unwanted_files(store);
  room.old_versions.remove(job, room.removes_old_versions);
  PartialTree* const partial = mover.begin(may_write_few_files(*cluster.node_comm, store));
  resume_earlier_runs(job, store, history, partial, catalog.bytes);

  job.clock().enter(PhaseId::move);
  mover.finish(store, workload.archives);
  exchange.transport->close();

  job.clock().enter(PhaseId::publish);
  if (options.relocate) relocate_copy(job, workload.dataset, store, partial);
  publish(engine, workload, store, partial, history, leftovers);
  if (options.verbose) print_staged(job, store);
}

}  // namespace

void stage(Engine& engine) {
  Exchange& exchange = engine.connect_lane();
  Mover mover{engine, exchange};
  const auto act = [&](Workload& workload) { stage_workload(engine, workload, exchange, mover); };
  engine.with_workload(Engine::Access::exclusive, act, &mover);
}

}  // namespace datastage
