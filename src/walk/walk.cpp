#include "datastage/walk/walk.hpp"

#include "datastage/walk/walker.hpp"

namespace datastage {
namespace {

/// How often a tree is walked if it changes meanwhile.
constexpr int most_walks = 3;
constexpr std::uint64_t first_observed_round_bytes = 128_KiB;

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

/// The state of all walkers between two rounds.
struct WalkTotals {
  std::uint64_t offered_bytes = 0;
  std::uint64_t entries = 0;
  std::uint64_t busy_walkers = 0;
  std::uint64_t walkers_with_entries = 0;
};

/// Collective over the world.
WalkTotals add_up_walkers(Comm& world, const WorkQueue::Backlog& own, bool has_entries) {
  WalkTotals totals{.offered_bytes = own.weight_bytes,
                    .entries = own.entries,
                    .busy_walkers = own.needs_step ? 1U : 0U,
                    .walkers_with_entries = has_entries ? 1U : 0U};
  world.add_up({&totals.offered_bytes, &totals.entries, &totals.busy_walkers, &totals.walkers_with_entries});
  return totals;
}

/// Collective over the world. Passes tasks through rank 0, and returns those that this rank is dealt.
std::string exchange_tasks(const Walkers& walkers, std::string_view offered, std::size_t first_walker) {
  std::vector<std::string> by_walker;
  if (const std::string tasks = walkers.gather(offered); walkers.cluster().world.is_root()) {
    by_walker = deal_tasks(tasks, walkers, first_walker);
  }
  return walkers.scatter(std::move(by_walker));
}

/// Collective over the world. Walks the tree once.
std::deque<std::string> run_rounds(const Walkers& walkers, Walker& walker, std::uint64_t most_entries,
                                   std::uint64_t most_round_bytes, WalkObserver* observer) {
  const Cluster& cluster = walkers.cluster();
  std::deque<std::string> entries;
  std::size_t first_walker = 0;
  // An observer should not have to wait for a long round before it can start.
  std::uint64_t round_bytes =
      observer != nullptr ? std::min(first_observed_round_bytes, most_round_bytes) : most_round_bytes;
  walkers.step([&] { walker.start(); });
  while (true) {
    const WorkQueue::Backlog own = walker.backlog();
    const WalkTotals totals = add_up_walkers(cluster.world, own, walker.has_entries());
    if (totals.entries > most_entries) {
      walkers.step([&] {
        if (cluster.world.is_root()) throw too_many_entries(most_entries);
      });
    }
    const bool is_over = totals.offered_bytes == 0 && totals.busy_walkers == 0;
    if (totals.walkers_with_entries > 0) {
      entries.push_back(send_to_lanes(cluster, walker.take_entries()));
      if (observer != nullptr) observer->hear_entries(entries.back(), !is_over);
    }
    if (is_over) return entries;

    // If more is offered than fits a round, each walker gives the same fraction of its tasks.
    const std::uint64_t share_bytes =
        divide_up(own.weight_bytes * round_bytes, std::max(totals.offered_bytes, round_bytes));
    const std::string dealt = exchange_tasks(walkers, walker.take_tasks(share_bytes), first_walker);
    // A slow listing yields many small rounds, which must not all fall to the same walkers. Otherwise the
    // deal stays as it is, because a node has cached the directories above those that it has listed.
    if (totals.busy_walkers > 0) ++first_walker;
    walkers.step([&] { walker.run(dealt); });
    if (totals.offered_bytes > round_bytes) round_bytes = std::min(4 * round_bytes, most_round_bytes);
  }
}

}  // namespace

std::deque<std::string> walk(const Walkers& walkers, Inspector& inspector, const LaneOf& lane_of,
                             const WalkLimits& limits, WalkObserver* observer) {
  Comm& world = walkers.cluster().world;
  const std::uint64_t round_bytes = limits.round_bytes.value_or(default_round_bytes(walkers));
  for (int walks = 1;; ++walks) {
    Walker walker{walkers, inspector, lane_of, round_bytes};
    std::deque<std::string> entries = run_rounds(walkers, walker, limits.entries, round_bytes, observer);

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
    if (observer != nullptr) observer->forget_entries();
  }
}

}  // namespace datastage
