#include "datastage/stage/member_mover.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <unordered_set>
#include <utility>

#include "datastage/engine/striped_files.hpp"
#include "datastage/schedule/lanes.hpp"
#include "datastage/sys/bits.hpp"
#include "datastage/unpack/member_catalog.hpp"
#include "datastage/unpack/stream.hpp"

namespace datastage {

UnpackedFiles& MemberMover::unpack_everything() {
  return files_.emplace(engine_, partial_, archives_, std::nullopt);
}

std::vector<std::atomic<std::uint8_t>> MemberMover::find_lacking(const Store& store) const {
  std::vector<std::atomic<std::uint8_t>> is_lacking(store.entries().size());
  for (const Extent& extent : store.share().extents) {
    for (std::uint32_t nth = 0; nth < extent.blocks; ++nth) {
      if (store.blocks.is_lacking(extent.index + nth)) is_lacking[extent.entry] = 1;
    }
  }
  merge_flags_of_striped_files(*job_.cluster().node_comm, store.share(), is_lacking);
  return is_lacking;
}

void MemberMover::hand_over(Store& store) {
  if (!files_) return;
  const Cluster& cluster = job_.cluster();
  const auto is_lacking = find_lacking(store);
  has_made_.resize(store.entries().size());
  std::vector<Surplus> surplus;
  std::vector<Move> moves;

  const auto take = [&](const FileNote& note, std::uint32_t entry) {
    auto digest = note.digests.begin();
    for (const Extent* const extent : note.extents) {
      for (std::uint32_t nth = 0; nth < extent->blocks; ++nth)
        store.blocks.learn_digest(extent->index + nth, *digest++);
      store.blocks.set_held(*extent, Held::partial);
      store.blocks.note_arrival(*extent);
    }
    store.states.mark_rebuilt(entry);
    has_made_[entry] = true;
    if (entry >= store.entries().owned()) return;

    const UnpackedFile& file = note.unpacked;
    store.found[entry].is_made = false;
    if (!file.aside.empty()) {
      moves.push_back({file.aside, entry});
    } else if (file.is_sealed) {
      store.found[entry].note_made(file.stamp, file.mode);
    }
  };
  for_each_file_note(job_, archives_, &*files_, store.share(), [&](const FileNote& note) {
    const bool is_in_place = note.unpacked.aside.empty();
    // A file that was taken over from an earlier run has replaced the one that lay at its path.
    if (note.entry && is_lacking[*note.entry] != 0 &&
        !(is_in_place && store.states.is_resumed(*note.entry))) {
      take(note, *note.entry);
    } else if (is_in_place && lane_of_path(note.path, cluster.lanes) == cluster.lane.index()) {
      surplus.push_back({std::string{note.path}, note.unpacked.stamp});
    }
  });
  settle_paths(store, surplus, moves);
  store.states.reconcile(*cluster.node_comm);
  files_.reset();
}

void MemberMover::settle_paths(const Store& store, const std::vector<Surplus>& surplus,
                               const std::vector<Move>& moves) {
  ThreadPool& threads = job_.threads();
  const auto place_at = [&](std::string_view path) { return partial_.place_of(*OwnedEntry{{}, path}); };
  job_.step([&] {
    threads.for_each(surplus.size(), [&](std::size_t nth) {
      const Place place = place_at(surplus[nth].path);
      const auto status = place.status();
      if (status && stamp_of(*status).identity == surplus[nth].stamp.identity)
        remove_entry(place, Kind::file);
    });
  });
  job_.step([&] {
    threads.for_each(moves.size(), [&](std::size_t nth) {
      const Entry& entry = store.entries()[moves[nth].entry];
      // Any other file there has a name that a case-insensitive file system takes for the same.
      const bool may_replace = are_entries_created_ || store.states.is_resumed(moves[nth].entry);
      if (!may_replace && partial_.place_of(entry).status())
        throw io_error(Exit::destination, "create", store.workspace().target().shown_path(entry.path()),
                       EEXIST);
      partial_.adopt(place_at(moves[nth].from), entry);
    });
  });
  job_.step([&] { files_->remove_aside(); });
}

bool MemberMover::unpack_unforwardable(Store& store, const Demand& demand) {
  const Cluster& cluster = job_.cluster();
  const Share& share = store.share();
  std::vector<std::uint64_t> is_due(engine_.dataset().operands.size());  // By operand.
  for (const Extent& extent : share.extents) {
    for (std::uint64_t block = extent.index; block < extent.index + extent.blocks; ++block) {
      if (store.blocks.is_lacking(block) && !demand.of(block).forwarder)
        is_due[share.entries[extent.entry].operand] = 1;
    }
  }
  cluster.world.reduce(is_due, Reduce::max);
  if (std::ranges::count(is_due, 1) == 0) return false;

  const auto is_lacking = find_lacking(store);
  std::vector<Digest> own_states;
  for (std::uint32_t index = 0; index < share.entries.owned(); ++index) {
    const Entry& entry = share.entries[index];
    if (is_lacking[index] != 0 && is_due[entry.operand] != 0) own_states.push_back(entry.version.state);
  }
  const auto states =
      values_in<Digest>(concatenated(cluster.node_comm->all_gather(as_text(std::span{own_states}))));
  files_.emplace(engine_, partial_, archives_, std::unordered_set<Digest>{states.begin(), states.end()});

  std::vector<Archive*> due;
  for (Archive& archive : archives_.of_this_lane()) {
    if (is_due[archives_.file_of(archive).operand] != 0) due.push_back(&archive);
  }
  stream_archives(engine_, exchange_, archives_, due, &*files_);
  hand_over(store);

  const auto is_still_lacking = find_lacking(store);
  job_.step([&] {
    for (std::uint32_t index = 0; index < share.entries.owned(); ++index) {
      if (is_still_lacking[index] == 0 || is_due[share.entries[index].operand] == 0) continue;
      throw Error{Exit::source, fmt::format("the archive no longer holds {}; try again with -f",
                                            quote(share.entries[index].path().substr(1)))};
    }
  });
  return true;
}

}  // namespace datastage
