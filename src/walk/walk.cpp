#include "datastage/walk/walk.hpp"

#include "datastage/walk/walker.hpp"

namespace datastage {
namespace {

/// How often a tree is walked if it changes meanwhile.
constexpr int most_walks = 3;

/// A round must keep the threads of all walkers busy for longer than its collectives take. But it passes
/// through each node's leader, which needs room for it.
std::uint64_t default_round_bytes(const Walkers& walkers) {
  return std::clamp<std::uint64_t>(walkers.size() * 128_KiB, 4_MiB, 16_MiB);
}

/// Collective over the node and the lane. Sends entries to their lane on this node, and from there to that
/// lane on every node. Returns those of this rank's lane.
std::string send_to_lanes(const Cluster& cluster, std::vector<std::string> by_lane) {
  std::string of_node = concatenated(cluster.node_comm->all_to_all(std::move(by_lane)));
  const auto append = [](std::string& collected, std::string_view further) { collected += further; };
  const std::string of_lane = cluster.lane_comm->merge(std::move(of_node), append);
  std::string entries = cluster.lane_comm->broadcast(of_lane);
  entries.shrink_to_fit();  // They are kept for the whole run.
  return entries;
}

/// Collective over the world. Walks the tree once.
std::deque<std::string> run_rounds(const Walkers& walkers, Walker& walker, std::uint64_t most_entries,
                                   std::uint64_t round_bytes) {
  const Cluster& cluster = walkers.cluster();
  std::deque<std::string> entries;
  walkers.step([&] { walker.start(); });
  for (std::size_t round = 0;; ++round) {
    const WorkQueue::Backlog own = walker.backlog();
    std::uint64_t offered_bytes = own.weight_bytes;
    std::uint64_t entry_count = own.entries;
    std::uint64_t busy_walkers = own.needs_step ? 1 : 0;
    std::uint64_t walkers_with_entries = walker.has_entries() ? 1 : 0;
    cluster.world.add_up({&offered_bytes, &entry_count, &busy_walkers, &walkers_with_entries});
    if (entry_count > most_entries) {
      walkers.step([&] {
        if (cluster.world.is_root()) throw too_many_entries(most_entries);
      });
    }

    if (walkers_with_entries > 0) entries.push_back(send_to_lanes(cluster, walker.take_entries()));
    if (offered_bytes == 0 && busy_walkers == 0) return entries;

    // If more is offered than fits a round, each walker gives the same fraction of its tasks.
    const std::uint64_t share_bytes =
        divide_up(own.weight_bytes * round_bytes, std::max(offered_bytes, round_bytes));
    std::vector<std::string> by_walker;
    if (const std::string tasks = walkers.gather(walker.take_tasks(share_bytes)); cluster.world.is_root()) {
      // Small rounds would otherwise all fall to the same walkers.
      by_walker = deal_tasks(tasks, walkers, round);
    }
    const std::string dealt = walkers.scatter(std::move(by_walker));
    walkers.step([&] { walker.run(dealt); });
  }
}

}  // namespace

std::deque<std::string> walk(const Walkers& walkers, Inspector& inspector, const LaneOf& lane_of,
                             const WalkLimits& limits) {
  Comm& world = walkers.cluster().world;
  const std::uint64_t round_bytes = limits.round_bytes.value_or(default_round_bytes(walkers));
  for (int walks = 1;; ++walks) {
    Walker walker{walkers, inspector, lane_of, round_bytes};
    std::deque<std::string> entries = run_rounds(walkers, walker, limits.entries, round_bytes);

    const bool is_last_walk = walks == most_walks;
    Problems changes;
    // A directory that could not be listed would be reported twice.
    if (!world.any(inspector.errors.count() > 0)) {
      walkers.step([&] { walker.find_changes(is_last_walk ? inspector.errors : changes); });
    }
    const bool must_restart = world.any(changes.count() > 0);
    for (Problems* problems : {&inspector.errors, &inspector.warnings, &inspector.narrowed}) {
      if (must_restart) {
        problems->clear();
      } else {
        problems->combine(world);
      }
    }
    if (!must_restart) return entries;
  }
}

}  // namespace datastage
