#include "datastage/stage/stage.hpp"

#include <fmt/core.h>

#include "datastage/stage/claim.hpp"
#include "datastage/stage/suppliers.hpp"
#include "datastage/stage/withdrawn.hpp"
#include "datastage/sys/bits.hpp"

namespace datastage {
namespace {

Record lane_record(const Cluster& cluster, const Workspace& workspace) {
  if (!cluster.carries() || !workspace.state()) return {};
  return {workspace.state(), static_cast<std::size_t>(cluster.local_rank)};
}

/// Makes what is missing in the partial tree, but for the files that are created by their only write.
void start_entries(const Staging& staging) {
  const Manifest& entries = staging.share().entries;
  std::vector<Standing>& standings = staging.holdings.standings;
  staging.for_each_owned(
      [&](std::uint32_t index, TreeCursor& /*published*/) {
        const Entry& entry = entries[index];
        if (standings[index] != Standing::missing || entries.first_name(index) != index) return;
        if (!PartialTree::is_written_whole(entry)) staging.partial.create(entry);
      },
      1024);
  std::ranges::replace(standings, Standing::missing, Standing::started);
}

/// Moves what any node lacks. If a copy that a node trusted proves bad meanwhile, that takes another pass.
void move(const Staging& staging, const Conveyor& conveyor, Tally& tally) {
  Job& job = staging.job;
  const Cluster& cluster = job.cluster();
  ChunkIo io{staging, tally.volume};
  do {
    const auto suppliers = choose_suppliers(*cluster.lane, staging.share(), staging.holdings);
    std::optional<Planner> planner;
    job.step([&] {
      start_entries(staging);
      planner.emplace(staging.share(), suppliers, conveyor.sizing);
    });
    Mover mover{job, conveyor, *planner, io, tally.waits};
    job.drive(mover);
    tally.moved_bytes += cluster.world.reduced(mover.progress().total_bytes, Reduce::sum);
  } while (cluster.world.reduced(staging.holdings.reconcile(*cluster.crew) ? 1 : 0, Reduce::sum) > 0);
}

void print_staged(const Staging& staging) {
  const Manifest& entries = staging.share().entries;
  Bits copied;
  for (std::uint32_t index = 0; index < entries.owned(); ++index) {
    copied.push_back(!is_published(staging.holdings.standings[index]));
  }
  staging.job.cluster().lane->reduce(copied.words(), Reduce::bit_or);
  print_entries(staging.job, entries, [&](std::uint32_t index) -> std::string {
    const Entry& entry = entries[index];
    if (entry.kind != Kind::file || !copied[index]) return {};
    return fmt::format("STAGE {} bytes={}\n", escaped(staging.workspace.target().shown_path(entry.path())),
                       entry.size);
  });
}

/// Directories are left out: whether one goes depends on what stays in it.
void foretell_removals(Job& job, const Catalog& catalog, Workspace& workspace) {
  Record record;
  job.step([&] {
    workspace.open_read_only();
    record = lane_record(job.cluster(), workspace);
  });
  const std::vector<Listed> withdrawn = find_withdrawn(job, catalog, record);
  std::vector<std::string_view> doomed;
  job.step([&] {
    TreeCursor published = workspace.published();
    for (const Listed& listed : withdrawn) {
      const EntryActivity activity{"stat", workspace.target(), listed.path};
      if (listed.kind != Kind::directory && listed.describes(published.status(listed.path))) {
        doomed.push_back(listed.path);
      }
    }
  });
  report_withdrawn(job, workspace.target(), "would remove", doomed);
}

}  // namespace

void stage(Job& job, const Options& options, const Binding& binding, Tally& tally) {
  const Cluster& cluster = job.cluster();
  Conveyor conveyor = lane_conveyor(job, options, binding);
  tally.backend = conveyor.backend;

  job.enter_phase("walk");
  Dataset dataset = find_dataset(job, options);
  Workspace workspace{find_target(job, options, dataset)};
  job.guard([&] {
    claim(job, workspace);
    const Catalog catalog = make_catalog(job, options, dataset, workspace.target());
    tally.files = catalog.files;
    tally.bytes = catalog.bytes;

    job.enter_phase("survey");
    conveyor.fit(catalog.share);
    std::optional<PartialTree> partial;
    std::optional<Journal> journal;
    Record record;
    job.step([&] {
      partial.emplace(workspace);
      journal.emplace(partial->directory(), cluster.local_rank);
      record = lane_record(cluster, workspace);
    });
    Holdings holdings{catalog.share};
    const Staging staging{job, options, dataset, catalog, workspace, *partial, *journal, record, holdings};
    survey(staging, std::min(conveyor.pool_bytes(), catalog.bytes / cluster.lanes));

    job.enter_phase("move");
    conveyor.allocate();
    move(staging, conveyor, tally);
    conveyor.transport->close();

    job.enter_phase("publish");
    finish(staging);
    job.on_failure({});
    if (options.verbose) print_staged(staging);
  });
}

void dry_run(Job& job, const Options& options, Tally& tally) {
  job.enter_phase("walk");
  Dataset dataset = find_dataset(job, options);
  Workspace workspace{find_target(job, options, dataset)};
  const Target& target = workspace.target();
  const Catalog catalog = make_catalog(job, options, dataset, target);
  tally.files = catalog.files;
  tally.bytes = catalog.bytes;
  print_entries(job, catalog.share.entries, [&](std::uint32_t index) -> std::string {
    const Entry& entry = catalog.share.entries[index];
    if (entry.kind != Kind::file) return {};
    return fmt::format("{} -> {} ({} bytes)\n", escaped(typed_path(dataset.operands, entry)),
                       escaped(target.shown_path(entry.path())), entry.size);
  });
  foretell_removals(job, catalog, workspace);
}

// Only rank 0 prints, because a launcher may cut and mix the lines of several ranks.
void print_entries(Job& job, const Manifest& entries,
                   const std::function<std::string(std::uint32_t)>& line_for) {
  constexpr std::uint32_t entries_per_turn = 16384;
  const Cluster& cluster = job.cluster();
  const std::uint32_t count = cluster.node == 0 ? entries.owned() : 0;
  const std::uint64_t most = cluster.world.reduced(count, Reduce::max);
  for (std::uint32_t begin = 0; begin < most; begin += entries_per_turn) {
    std::string mine;
    for (auto index = begin; index < std::min(count, begin + entries_per_turn); ++index) {
      mine += line_for(index);
    }
    const std::vector<std::string> parts = cluster.crew->all_gather(mine);
    job.step([&] {
      if (cluster.world.rank() != 0) return;
      std::vector<std::string_view> lines;
      for (const std::string& part : parts) std::ranges::copy(split(part, "\n"), std::back_inserter(lines));
      std::ranges::sort(lines);
      for (const std::string_view line : lines) fmt::print("{}\n", line);
    });
  }
}

}  // namespace datastage
