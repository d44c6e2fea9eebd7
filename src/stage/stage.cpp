#include "datastage/stage/stage.hpp"

#include <fmt/core.h>

#include "datastage/stage/listing.hpp"
#include "datastage/stage/move.hpp"
#include "datastage/stage/publish.hpp"
#include "datastage/stage/resume.hpp"
#include "datastage/stage/survey.hpp"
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

void stage_workload(Engine& engine, Workload& workload, Exchange& exchange) {
  Job& job = engine.job();
  const Cluster& cluster = job.cluster();
  const Options& options = engine.options();
  Catalog& catalog = workload.catalog;

  Store store{job.threads(), workload.workspace, catalog.share};
  Leftovers leftovers{job, workload, store, options.removal};
  const History history = survey(job, options, workload.dataset, store, leftovers);
  workload.dataset.drop_list();  // The buffers come next.
  exchange.fit(catalog.share);
  const std::uint64_t buffer_bytes = std::min(exchange.pool_bytes(), catalog.bytes / cluster.lanes);
  const bool must_remove_first = check_room(job, store, leftovers.removable_early(), buffer_bytes);

  // No node refuses the run, so from here on it may change things.
  const bool sync_each_file = may_write_few_files(*cluster.node_comm, store);
  job.step_on_leaders([&] { workload.workspace.begin(); });
  std::optional<PartialTree> partial;
  job.step([&] { partial.emplace(workload.workspace, cluster.lane.index(), sync_each_file); });
  resume_earlier_runs(job, store, history, *partial, catalog.bytes);
  if (options.removal == Removal::all) leftovers.remove(must_remove_first);

  job.clock().enter(PhaseId::move);
  exchange.allocate();
  move_blocks(engine, workload, exchange, store, *partial);
  exchange.transport->close();

  job.clock().enter(PhaseId::publish);
  publish(engine, workload, store, *partial, history, leftovers);
  if (options.verbose) print_staged(job, store);
}

}  // namespace

void stage(Engine& engine) {
  Exchange exchange = engine.connect_lane();
  engine.with_workload(Engine::Access::exclusive,
                       [&](Workload& workload) { stage_workload(engine, workload, exchange); });
}

}  // namespace datastage
