#include <fmt/core.h>

#include "datastage/catalog/split.hpp"
#include "datastage/stage/listing.hpp"
#include "datastage/stage/stage.hpp"
#include "datastage/stage/survey.hpp"
#include "datastage/stage/survey_room.hpp"
#include "datastage/walk/walkers.hpp"

#include <algorithm>
#include <map>

namespace datastage {

namespace {

/// Collective over the world. Under --split, a function that gives the hosts of an entry, after " on ".
std::function<std::string(std::uint32_t)> find_holders(Engine& engine, const Workload& workload) {
  const std::optional<SplitOptions>& split = engine.options().split;
  if (!split) return [](std::uint32_t /*index*/) { return ""; };
  // Both are by the size of a group, of which there are at most two.
  std::map<int, std::map<int, std::vector<std::string>>> hosts_of_seat;
  std::map<int, std::vector<int>> seat_of_entry;
  for (const NodeId node : engine.roster().active_nodes()) {
    const Seat seat = engine.seat_of_node(node);
    hosts_of_seat[seat.seats][seat.number].push_back(engine.everyone().host_of(node));
  }
  for (const auto& [seats, hosts] : hosts_of_seat) {
    seat_of_entry[seats] =
        deal_entries(engine.job(), *split, workload.dataset, workload.catalog.share.entries, seats);
  }
  return [hosts_of_seat, seat_of_entry = std::move(seat_of_entry)](std::uint32_t index) -> std::string {
    std::vector<std::string> hosts;
    for (const auto& [seats, by_entry] : seat_of_entry) {
      if (by_entry[index] == every_seat) return " on every node";
      std::ranges::copy(hosts_of_seat.at(seats).at(by_entry[index]), std::back_inserter(hosts));
    }
    return " on " + format_hosts(hosts);
  };
}

/// Collective over the world.
void print_shares(Engine& engine) {
  const Cluster& cluster = engine.job().cluster();
  FileCount own = engine.stats().own_files;
  cluster.node_comm->add_up({&own.files, &own.bytes});
  const std::string line =
      fmt::format("SHARE {} files={} bytes={}\n", escaped(cluster.host()), own.files, own.bytes);
  const std::string lines = concatenated(cluster.world.gather(cluster.is_leader() ? line : ""));
  engine.job().step([&] {
    if (cluster.world.is_root()) print(lines);
  });
}

/// Collective over the world.
void print_plan(Engine& engine, const Workload& workload) {
  const Manifest& entries = workload.catalog.share.entries;
  const auto holders_of = find_holders(engine, workload);
  print_entries(engine.job(), entries, [&](std::uint32_t index) -> std::string {
    const Entry& entry = entries[index];
    if (entry.kind != Kind::file) return {};
    return fmt::format("{} -> {} ({} bytes){}\n", escaped(typed_path(workload.dataset.operands, entry)),
                       escaped(workload.workspace.target().shown_path(entry.path())), entry.size,
                       holders_of(index));
  });
  if (engine.options().split) print_shares(engine);
}

}  // namespace

void dry_run(Engine& engine) {
  Job& job = engine.job();
  const Options& options = engine.options();
  engine.with_workload(Engine::Access::read_only, [&](Workload& workload) {
    const Catalog& catalog = workload.catalog;
    // If nodes may yet drop out, this is done again for the others, and the plan must appear only once.
    const bool is_last_attempt = engine.roster().spare_nodes() == 0;
    if (is_last_attempt) print_plan(engine, workload);

    Store store{job.threads(), workload.workspace, catalog.share};
    Leftovers leftovers{job, workload, store, options.removal};
    survey(job, options, workload.dataset, store, leftovers, History::Partial::of_earlier_run);
    leftovers.name_doomed();
    leftovers.name_kept();

    const auto is_lacking = [&](std::uint64_t block) { return store.blocks.is_lacking(block); };
    engine.stats().moved_bytes = store.blocks.bytes_on_any_node(job.cluster(), is_lacking);
    job.inform(fmt::format("datastage: would move {} of {}", format_size(engine.stats().moved_bytes),
                           format_size(catalog.bytes)));
    const std::uint64_t buffer_bytes = std::min(options.memory_bytes, catalog.bytes / job.cluster().lanes);
    if (job.cluster().world.any(secure_room(engine, store, leftovers, buffer_bytes).removes_old_versions)) {
      job.inform("datastage: would remove the old version first, where the new one does not fit beside it");
    }
    if (!is_last_attempt) print_plan(engine, workload);
    job.inform("datastage: the copy fits on every node" +
               std::string{engine.roster().bad_hosts().empty() ? "" : " that is left"});
  });
}

}  // namespace datastage
