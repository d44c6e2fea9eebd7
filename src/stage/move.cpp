#include "datastage/stage/move.hpp"

#include "datastage/engine/pipeline.hpp"
#include "datastage/stage/file_io.hpp"
#include "datastage/stage/suppliers.hpp"
#include "datastage/sys/assert.hpp"

namespace datastage {
namespace {

/// Makes what is missing in the partial tree, but for the files that are created by their only write.
void create_entries(const Store& store, const PartialTree& partial) {
  const Manifest& entries = store.entries();
  const auto create = [&](std::uint32_t index, TreeCursor& /*published*/) {
    const bool is_missing = store.states.is_rebuilt(index) && !store.states.is_resumed(index);
    const bool is_first_name = entries.first_name(index) == index;
    if (is_missing && is_first_name && !PartialTree::is_written_whole(entries[index]))
      partial.create(entries[index]);
  };
  store.for_each_owned(create, 1024);
}

}  // namespace

void move_blocks(Engine& engine, const Workload& workload, const Exchange& exchange, Store& store,
                 PartialTree& partial) {
  Job& job = engine.job();
  const Cluster& cluster = job.cluster();
  RunStats& stats = engine.stats();
  SourceReader source{workload.dataset, engine.options().read_bytes, job.timeout(),
                      workload.catalog.walk_end};
  FileIo io{job, source, store, partial, stats.counts};
  job.step([&] { create_entries(store, partial); });

  // If a copy that a node trusted proves bad meanwhile, that takes another pass.
  do {
    const std::vector<Supplier> suppliers = choose_suppliers(*cluster.lane_comm, store.share(), store.blocks);
    std::optional<Schedule> schedule;
    job.step([&] { schedule.emplace(store.share(), suppliers, exchange.sizing); });
    ensure(cluster.lane_comm->is_same_everywhere(schedule->digest()),
           "all nodes have computed the same schedule");

    Pipeline pipeline{job, exchange, *schedule, io, stats.waits};
    job.drive(pipeline);
    store.states.reconcile(*cluster.node_comm);
    job.step([&] {
      io.fill_from_old_copies();
      source.check_lagging_times(job.threads());
    });
  } while (cluster.world.any(store.blocks.count_lacking() > 0));

  stats.moved_bytes = store.blocks.bytes_on_any_node(
      cluster, [&](std::uint64_t block) { return store.blocks.has_arrived(block); });
}

}  // namespace datastage
