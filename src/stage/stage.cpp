#include "datastage/stage/stage.hpp"

#include <fmt/core.h>

#include "datastage/stage/lock.hpp"
#include "datastage/stage/publish.hpp"
#include "datastage/stage/suppliers.hpp"
#include "datastage/stage/survey.hpp"
#include "datastage/sys/assert.hpp"
#include "datastage/sys/bits.hpp"

namespace datastage {
namespace {

/// Beyond this many new files on a node, one sync of the file system is cheaper than one for each.
constexpr std::uint64_t most_files_synced_singly = 64;

/// Collective over the world. Finds out what this node has already, and what is to go.
History survey(const Staging& staging, Leftovers& leftovers) {
  const Cluster& cluster = staging.job.cluster();
  History history;
  staging.job.step([&] {
    if (cluster.has_lane()) {
      history = History(staging.workspace, staging.dataset.operands, cluster.local_rank, cluster.lanes);
    }
  });
  survey_entries(staging, history, leftovers);
  survey_blocks(staging, history);
  return history;
}

/// Collective over the world. If an earlier run was cut short, says how far it came, and returns true.
bool announce_resumption(const Staging& staging, const History& history) {
  const Cluster& cluster = staging.job.cluster();
  if (cluster.world.reduced(history.has_salvage() ? 1 : 0, Reduce::max) == 0) return false;
  const std::uint64_t bytes = staging.holdings.bytes_anywhere(
      cluster, [&](std::uint64_t index) { return staging.holdings.held[index] != Held::nowhere; });
  if (bytes > 0) {
    staging.job.inform(fmt::format("datastage: resuming: {} of {} ({}%) is already there", format_size(bytes),
                                   format_size(staging.catalog.bytes), 100 * bytes / staging.catalog.bytes));
  }
  return true;
}

/// Collective over the node.
bool may_write_few_files(const Staging& staging) {
  std::uint64_t count = 0;
  for (std::uint32_t index = 0; index < staging.entries().owned(); ++index) {
    const bool may_differ = staging.entries().has_content(index) && !staging.holdings.is(index, Fact::proven);
    if (may_differ || staging.holdings.is(index, Fact::rebuilt)) ++count;
  }
  return staging.job.cluster().node_comm->reduced(count, Reduce::sum) <= most_files_synced_singly;
}

/// Collective over the world. Moves the unfinished files that are of use into the partial tree, and notes
/// their blocks in this run's journal. Only then are the other files and the old journals removed.
void take_over_salvage(const Staging& staging, const History& history, PartialTree& partial) {
  const Holdings& holdings = staging.holdings;
  staging.job.step([&] {
    staging.for_each_owned([&](std::uint32_t index, TreeCursor& /*published*/) {
      const Entry& entry = staging.entries()[index];
      if (!holdings.is(index, Fact::resumed)) return;
      if (auto tree = history.salvage_with(entry.path())) partial.adopt(tree->at(entry.path()), entry);
    });
    std::vector<BlockDigest> blocks;
    for (const Extent& extent : staging.share().extents) {
      for (std::uint32_t block = 0; block < extent.blocks && !holdings.is(extent.entry, Fact::proven);
           ++block) {
        if (holdings.held[extent.index + block] == Held::nowhere) continue;
        blocks.push_back({staging.entries()[extent.entry].version, extent.first_block + block,
                          holdings.digests[extent.index + block]});
      }
    }
    partial.journal().append(blocks);
  });
  staging.job.step([&] {
    if (staging.job.cluster().is_leader()) remove_tree(staging.workspace.state(), state_name::salvage);
  });
}

/// Makes what is missing in the partial tree, but for the files that are created by their only write.
void start_entries(const Staging& staging, const PartialTree& partial) {
  const Manifest& entries = staging.entries();
  const auto start = [&](std::uint32_t index, TreeCursor& /*published*/) {
    const bool is_missing =
        staging.holdings.is(index, Fact::rebuilt) && !staging.holdings.is(index, Fact::resumed);
    if (is_missing && entries.first_name(index) == index && !PartialTree::is_written_whole(entries[index])) {
      partial.create(entries[index]);
    }
  };
  staging.for_each_owned(start, 1024);
}

/// Moves what any node lacks. If a copy that a node trusted proves bad meanwhile, that takes another pass.
void move(const Staging& staging, PartialTree& partial, const Exchange& exchange, RunStats& stats) {
  Job& job = staging.job;
  const Cluster& cluster = job.cluster();
  Holdings& holdings = staging.holdings;
  FileIo io{staging, partial, stats.volume};
  bool is_first_pass = true;
  do {
    const auto suppliers = choose_suppliers(*cluster.lane_comm, staging.share(), holdings);
    std::optional<Schedule> schedule;
    job.step([&] {
      if (std::exchange(is_first_pass, false)) start_entries(staging, partial);
      schedule.emplace(staging.share(), suppliers, exchange.sizing);
    });
    ensure(cluster.lane_comm->is_same_everywhere(schedule->digest()),
           "all nodes have computed the same plan");
    Pipeline pipeline{job, exchange, *schedule, io, stats.waits};
    job.drive(pipeline);
    holdings.reconcile(*cluster.node_comm);
    job.step([&] {
      io.fill_from_old_copies();
      io.confirm_reads();
    });
  } while (cluster.world.reduced(std::ranges::count(holdings.held, Held::nowhere), Reduce::sum) > 0);
  stats.moved_bytes =
      holdings.bytes_anywhere(cluster, [&](std::uint64_t index) { return holdings.arrived[index] != 0; });
}

void print_staged(const Staging& staging) {
  const Manifest& entries = staging.entries();
  Bits copied;
  for (std::uint32_t index = 0; index < entries.owned(); ++index) {
    copied.push_back(staging.holdings.is(index, Fact::rebuilt));
  }
  staging.job.cluster().lane_comm->reduce(copied.words(), Reduce::bit_or);
  print_entries(staging.job, entries, [&](std::uint32_t index) -> std::string {
    const Entry& entry = entries[index];
    if (entry.kind != Kind::file || !copied[index]) return {};
    return fmt::format("STAGE {} bytes={}\n", escaped(staging.workspace.target().shown_path(entry.path())),
                       entry.size);
  });
}

}  // namespace

void stage(Job& job, const Options& options, const Binding& binding, RunStats& stats) {
  const Cluster& cluster = job.cluster();
  Exchange exchange = lane_exchange(job, options, binding);
  stats.backend = exchange.backend;

  job.enter_phase("walk");
  Dataset dataset = find_dataset(job, options);
  Workspace workspace{find_target(job, options, dataset)};
  job.guard([&] {
    claim(job, workspace);
    Catalog catalog = make_catalog(job, options, dataset, workspace.target());
    stats.files = catalog.files;
    stats.bytes = catalog.bytes;

    job.enter_phase("survey");
    exchange.fit(catalog.share);
    Holdings holdings{catalog.share};
    const Staging staging{job, options, dataset, catalog, workspace, holdings};
    Leftovers leftovers{staging};
    const History history = survey(staging, leftovers);
    catalog.selection.reset();  // A list can be as large as the manifest, and the buffers come next.
    const bool removes_first =
        check_room(staging, leftovers, std::min(exchange.pool_bytes(), catalog.bytes / cluster.lanes));

    // No node refuses the run, so from here on it may change things.
    const bool sync_each_file = may_write_few_files(staging);
    job.step([&] {
      if (cluster.is_leader()) workspace.begin();
    });
    std::optional<PartialTree> partial;
    job.step([&] { partial.emplace(workspace, cluster.local_rank, sync_each_file); });
    if (announce_resumption(staging, history)) take_over_salvage(staging, history, *partial);
    if (options.removal == Removal::all) leftovers.remove(removes_first);

    job.enter_phase("move");
    exchange.allocate();
    move(staging, *partial, exchange, stats);
    exchange.transport->close();

    job.enter_phase("publish");
    finish(staging, *partial, history, leftovers);
    release(job);
    if (options.verbose) print_staged(staging);
  });
}

void dry_run(Job& job, const Options& options, RunStats& stats) {
  job.enter_phase("walk");
  Dataset dataset = find_dataset(job, options);
  Workspace workspace{find_target(job, options, dataset)};
  const Target& target = workspace.target();
  const Catalog catalog = make_catalog(job, options, dataset, target);
  stats.files = catalog.files;
  stats.bytes = catalog.bytes;
  print_entries(job, catalog.share.entries, [&](std::uint32_t index) -> std::string {
    const Entry& entry = catalog.share.entries[index];
    if (entry.kind != Kind::file) return {};
    return fmt::format("{} -> {} ({} bytes)\n", escaped(typed_path(dataset.operands, entry)),
                       escaped(target.shown_path(entry.path())), entry.size);
  });

  job.enter_phase("survey");
  job.step([&] { workspace.open_read_only(); });
  Holdings holdings{catalog.share};
  const Staging staging{job, options, dataset, catalog, workspace, holdings};
  Leftovers leftovers{staging};
  survey(staging, leftovers);
  leftovers.foretell();
  leftovers.name_kept();
  stats.moved_bytes = holdings.bytes_anywhere(
      job.cluster(), [&](std::uint64_t index) { return holdings.held[index] == Held::nowhere; });
  job.inform(fmt::format("datastage: would move {} of {}", format_size(stats.moved_bytes),
                         format_size(catalog.bytes)));
  (void)check_room(staging, leftovers, std::min(options.memory_bytes, catalog.bytes / job.cluster().lanes));
  job.inform("datastage: the copy fits on every node");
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
    const std::vector<std::string> parts = cluster.node_comm->gather(mine);
    job.step([&] {
      if (cluster.world.rank() != 0) return;
      std::vector<std::string_view> lines;
      for (const std::string& part : parts) std::ranges::copy(split(part, "\n"), std::back_inserter(lines));
      std::ranges::sort(lines);
      std::string text;
      for (const std::string_view line : lines) text.append(line).push_back('\n');
      print(text);
    });
  }
}

}  // namespace datastage
