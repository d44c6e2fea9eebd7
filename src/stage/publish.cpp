#include "datastage/stage/publish.hpp"

#include <fmt/core.h>

#include <ctime>

#include "datastage/stage/final_attributes.hpp"
#include "datastage/stage/in_use.hpp"
#include "datastage/stage/next_record.hpp"
#include "datastage/stage/remove_together.hpp"
#include "datastage/sys/assert.hpp"

namespace datastage {
namespace {

/// Seals the files that were written in parts, and gives files their further names.
void complete_files(Store& store, const PartialTree& partial) {
  const Manifest& entries = store.entries();
  const auto complete = [&](std::uint32_t index, TreeCursor& published) {
    const Entry& entry = entries[index];
    if (entry.kind != Kind::file || !store.states.is_rebuilt(index)) return;
    if (const std::uint32_t first = entries.first_name(index); first != index) {
      TreeCursor unpublished = partial.cursor();
      TreeCursor& tree = store.states.is_rebuilt(first) ? unpublished : published;
      partial.link(tree.at(entries[first].path()), entry);
      store.states.mark_relinked(first);
    } else if (entry.size > 0 && !store.found[index].is_made) {
      partial.seal(entry);
    }
  };
  store.for_each_owned(complete, 1024);
}

/// Removes the files that were taken over from an earlier run only to be forwarded.
void drop_unwanted_files(const Store& store, const PartialTree& partial) {
  const auto drop = [&](std::uint32_t index, TreeCursor& /*published*/) {
    if (store.share().is_wanted(index) || !store.states.is_resumed(index)) return;
    remove_entry(partial.place_of(store.entries()[index]), Kind::file);
  };
  store.for_each_owned(drop, 1024);
}

/// The pending record must tell this run's entries from any that the user puts in their place.
void stamp_rebuilt(Store& store, const PartialTree& partial) {
  const auto stamp = [&](std::uint32_t index, TreeCursor& /*published*/) {
    FoundCopy& found = store.found[index];
    if (!store.states.is_rebuilt(index) || found.is_made) return;
    const auto status = partial.place_of(store.entries()[index]).status();
    ensure(status.has_value(), "every rebuilt entry is in the partial tree");
    found.note_made(status.value_or(Status{}));
  };
  store.for_each_owned(stamp, 1024);
}

void note_copy_of(const Workspace& workspace, const PartialTree& partial) {
  if (workspace.target().copy_of.empty()) return;
  const File marker{partial.directory(), state_name::copy_of, O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR};
  marker.write(std::as_bytes(std::span{workspace.target().copy_of}), 0);
  marker.sync();
  workspace.install(state_name::copy_of);
}

/// For what rename() will not replace. The old entry ends up in the partial tree, and goes with that.
void replace_other_kind(const Store& store, const Obstacles& obstacles, const Entry& entry, const Place& from,
                        const Place& to, const Place& spare) {
  const Status old = to.status().value_or(Status{});
  std::optional<std::string> other;
  if (old.kind != Kind::link) other = obstacles.find_non_leftover(to, entry.path());
  if (!other) {
    exchange_entries(from, to, spare);
    // Somebody may have written into the directory until just now.
    if (old.kind == Kind::directory) other = obstacles.find_non_leftover(from, entry.path());
    if (!other) return;
    exchange_entries(from, to, spare);
  }
  throw Error{Exit::usage, fmt::format("cannot overwrite {}, because somebody has written {} during the run",
                                       store.shown(entry.path()), store.shown(*other))};
}

/// A directory that is new moves whole, so a first run is a single rename.
void rename_entries(const Store& store, const PartialTree& partial, const Obstacles& obstacles, LaneId lane) {
  store.for_each_owned([&](std::uint32_t index, TreeCursor& published) {
    if (!store.states.is_rebuilt(index) || !store.found[index].has_parent) return;
    const Entry& entry = store.entries()[index];
    const Place from = partial.place_of(entry);
    const Place to = published.at(entry.path());
    const auto old = to.status();
    if (!old || (old->kind != Kind::directory && entry.kind != Kind::directory)) return move_entry(from, to);
    const Place spare{partial.directory(), fmt::format("spare.{}.{}", lane.value(), index)};
    replace_other_kind(store, obstacles, entry, from, to, spare);
  });
}

/// Once the clock that stamps files has moved on, any change to the copy gives it a ctime that no row has.
void wait_for_file_clock(const timespec& stamped) {
  timespec now = stamped;
  while (now.tv_nsec == stamped.tv_nsec && now.tv_sec == stamped.tv_sec) {
    std::this_thread::sleep_for(std::chrono::microseconds{200});
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
  }
}

}  // namespace

void publish(Engine& engine, Workload& workload, Store& store, const PartialTree* partial,
             const History& history, Leftovers& leftovers) {
  Job& job = engine.job();
  Workspace& workspace = workload.workspace;
  const NextRecord record{job.cluster(), workload, store};
  const auto step = [&](const std::function<void()>& work) {
    job.step([&] {
      if (partial != nullptr) work();
    });
  };
  const auto step_on_leaders = [&](const std::function<void()>& work) {
    step([&] {
      if (job.cluster().is_leader()) work();
    });
  };
  // Only now is it known which of the files that kept their size have other content.
  refuse_if_in_use(job, engine.cache(), store, replaces_entries(store, leftovers));
  step([&] {
    drop_unwanted_files(store, *partial);
    complete_files(store, *partial);
    stamp_rebuilt(store, *partial);
    record.write_pending(*partial);
  });
  step_on_leaders([&] {
    if (record.has_pending()) partial->sync();
    workspace.drop_claim();
  });

  // Every node has every byte on its disk.
  step_on_leaders([&] {
    if (record.has_pending()) workspace.install(state_name::pending);
    note_copy_of(workspace, *partial);
  });
  FinalAttributes attributes{job, store, engine.options().mode};
  attributes.narrow_directories();
  step([&] { rename_entries(store, *partial, leftovers.obstacles(), job.cluster().lane); });
  leftovers.remove(true);
  attributes.settle_widening();
  step([&] {
    attributes.apply();
    record.write_final(*partial, history, leftovers);
  });
  attributes.close_directories();

  engine.cache().hold_copy();

  timespec stamped{};
  clock_gettime(CLOCK_REALTIME_COARSE, &stamped);
  bool has_tree = false;
  step_on_leaders([&] {
    workspace.install(state_name::record);
    has_tree = partial->directory().status_of(state_name::tree).has_value();
  });
  // The partial tree keeps the parents of all that was renamed, and the directories that gave way.
  const File nothing;
  if (job.cluster().world.any(has_tree)) {
    remove_together(job, partial != nullptr ? partial->directory() : nothing, state_name::tree);
  }
  step_on_leaders([&] {
    workspace.clean_up();
    wait_for_file_clock(stamped);
  });
  leftovers.name_kept();
}

}  // namespace datastage
