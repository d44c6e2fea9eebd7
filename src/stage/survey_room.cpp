#include "datastage/stage/survey_room.hpp"

#include "datastage/stage/in_use.hpp"

namespace datastage {
namespace {

/// What a node is to write, and could remove first.
struct RoomFigures {
  Room rebuilt;
  Room suspected;  ///< These three are as in OldVersions.
  Room suspected_and_removable;
  Room old_versions;
  Room leftovers;
  std::uint64_t buffer_bytes = 0;

  /// Collective over `node_comm`.
  void add_up(Comm& node_comm) {
    node_comm.add_up({&rebuilt.bytes, &rebuilt.inodes, &suspected.bytes, &suspected.inodes,
                      &suspected_and_removable.bytes, &suspected_and_removable.inodes, &old_versions.bytes,
                      &old_versions.inodes, &leftovers.bytes, &leftovers.inodes, &buffer_bytes});
  }
};

struct WayToFit {
  Need need;
  bool removes_leftovers = false;
  bool removes_old_versions = false;
  bool is_for_suspects = false;  ///< It is taken only because files that keep their size may differ.
};

Room room_to_rebuild(const Store& store) {
  const Manifest& entries = store.entries();
  Room room;
  for (std::uint32_t index = 0; index < entries.owned(); ++index) {
    if (store.states.is_rebuilt(index) && entries.first_name(index) == index) room.add(entries[index]);
  }
  return room;
}

/// The ways to find room for `total`, from the one that removes least.
std::vector<WayToFit> ways_to_fit(const RoomFigures& figures, Room total, bool with_old_versions) {
  std::vector<WayToFit> ways{{{total, figures.buffer_bytes}}};
  if (!figures.leftovers.is_empty()) ways.push_back({{total, figures.buffer_bytes, figures.leftovers}, true});
  if (!with_old_versions || figures.old_versions.is_empty()) return ways;
  const Need need{figures.rebuilt.plus(figures.suspected_and_removable), figures.buffer_bytes,
                  figures.leftovers.plus(figures.old_versions)};
  ways.push_back({need, true, true});
  return ways;
}

/// What is going to be removed anyway goes before any other copy is evicted. If nothing makes room for the
/// suspects, the run goes on without, since they may yet prove equal.
WayToFit choose_way(Cache& cache, const RoomFigures& figures, bool may_remove_old_versions) {
  const std::vector<WayToFit> ways =
      ways_to_fit(figures, figures.rebuilt.plus(figures.suspected), may_remove_old_versions);
  const Outlook outlook = cache.look(ways.front().need);
  const auto first_that_fits = [&](const std::vector<WayToFit>& among) {
    const auto found =
        std::ranges::find_if(among, [&](const WayToFit& way) { return !outlook.lack(way.need); });
    return found == among.end() ? among.back() : *found;
  };
  WayToFit way = first_that_fits(ways);
  const bool are_suspects_hopeless = !figures.suspected.is_empty() && !cache.can_make_room(way.need);
  if (are_suspects_hopeless) {
    way = first_that_fits(ways_to_fit(figures, figures.rebuilt, false));
    way.need.possible = figures.suspected;
  }
  way.is_for_suspects = !figures.suspected.is_empty() && outlook.lack(ways.front().need);
  return way;
}

}  // namespace

RoomPlan secure_room(Engine& engine, Store& store, const Leftovers& leftovers, std::uint64_t buffer_bytes) {
  Job& job = engine.job();
  Cache& cache = engine.cache();
  Comm& node_comm = *job.cluster().node_comm;
  const bool is_original = store.workspace().target().is_original;
  const bool may_remove_old_versions = engine.options().removal == Removal::all;
  RoomPlan plan{OldVersions{store}};
  if (may_remove_old_versions || cache.evicts()) {
    job.step([&] {
      if (!is_original) plan.old_versions.find();
    });
  }
  const OldVersions& old = plan.old_versions;
  RoomFigures figures{room_to_rebuild(store),        old.suspected(),
                      old.suspected_and_removable(), old.removable(),
                      leftovers.removable_early(),   buffer_bytes};
  figures.add_up(node_comm);

  WayToFit way{{figures.rebuilt, figures.buffer_bytes}};
  if (may_remove_old_versions || cache.evicts()) {
    job.step_on_leaders([&] {
      if (!is_original) way = choose_way(cache, figures, may_remove_old_versions);
    });
  }
  refuse_if_in_use(job, cache, store, replaces_entries(store, leftovers) || way.is_for_suspects);
  cache.make_room_together(way.need);
  plan.removes_leftovers = node_comm.any(way.removes_leftovers);
  plan.removes_old_versions = node_comm.any(way.removes_old_versions);
  return plan;
}

}  // namespace datastage
