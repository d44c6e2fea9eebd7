#include "datastage/stage/publish.hpp"

#include <fmt/core.h>

#include <ctime>

#include "datastage/stage/final_attributes.hpp"
#include "datastage/stage/next_record.hpp"
#include "datastage/sys/assert.hpp"

namespace datastage {
namespace {

/// Seals the files that were written in parts, and gives files their further names.
void complete_files(const Staging& staging, const PartialTree& partial) {
  const Manifest& entries = staging.entries();
  Holdings& holdings = staging.holdings;
  const auto complete = [&](std::uint32_t index, TreeCursor& published) {
    const Entry& entry = entries[index];
    if (entry.kind != Kind::file || !holdings.is(index, Fact::rebuilt)) return;
    if (const std::uint32_t first = entries.first_name(index); first != index) {
      TreeCursor unpublished = partial.cursor();
      partial.link((holdings.is(first, Fact::rebuilt) ? unpublished : published).at(entries[first].path()),
                   entry);
      holdings.mark(first, Fact::relinked);
    } else if (holdings.is(index, Fact::resumed) || entry.size > block_bytes) {
      partial.seal(entry);
    }
  };
  staging.for_each_owned(complete, 1024);
}

/// The pending record must tell this run's entries from any that the user puts in their place.
void stamp_rebuilt(const Staging& staging, const PartialTree& partial) {
  const auto stamp = [&](std::uint32_t index, TreeCursor& /*published*/) {
    FoundCopy& found = staging.holdings.found[index];
    if (!staging.holdings.is(index, Fact::rebuilt) || found.is_made) return;
    const auto status = partial.place_of(staging.entries()[index]).status();
    ensure(status.has_value(), "every rebuilt entry is in the partial tree");
    found.note_made(status.value_or(Status{}));
  };
  staging.for_each_owned(stamp, 1024);
}

void note_copy_of(const Workspace& workspace, const PartialTree& partial) {
  if (workspace.target().copy_of.empty()) return;
  const File marker{partial.directory(), state_name::copy_of, O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR};
  marker.write(std::as_bytes(std::span{workspace.target().copy_of}), 0);
  marker.sync();
  workspace.install(state_name::copy_of);
}

/// For what rename() will not replace. The old entry ends up in the partial tree, and goes with that.
void replace_other_kind(const Staging& staging, const Obstacles& obstacles, const Entry& entry,
                        const Place& from, const Place& to, const Place& spare) {
  const Status old = to.status().value_or(Status{});
  std::optional<std::string> stranger;
  if (old.kind != Kind::link) stranger = obstacles.find_stranger(to, entry.path());
  if (!stranger) {
    exchange_entries(from, to, spare);
    // Somebody may have written into the directory until just now.
    if (old.kind == Kind::directory) stranger = obstacles.find_stranger(from, entry.path());
    if (!stranger) return;
    exchange_entries(from, to, spare);
  }
  throw Error{Exit::usage, fmt::format("cannot overwrite {}, because somebody has written {} during the run",
                                       staging.shown(entry.path()), staging.shown(*stranger))};
}

/// A directory that is new moves whole, so a first run is a single rename.
void publish(const Staging& staging, const PartialTree& partial, const Obstacles& obstacles) {
  staging.for_each_owned([&](std::uint32_t index, TreeCursor& published) {
    if (!staging.holdings.is(index, Fact::rebuilt) || !staging.holdings.found[index].has_parent) return;
    const Entry& entry = staging.entries()[index];
    const Place from = partial.place_of(entry);
    const Place to = published.at(entry.path());
    const auto old = to.status();
    if (!old || (old->kind != Kind::directory && entry.kind != Kind::directory)) return move_entry(from, to);
    const Place spare{partial.directory(),
                      fmt::format("spare.{}.{}", staging.job.cluster().local_rank, index)};
    replace_other_kind(staging, obstacles, entry, from, to, spare);
  });
}

/// Once the clock that stamps files has moved on, any change to the copy gives it a ctime that no row has.
void wait_for_file_clock(const timespec& stamped) {
  for (timespec now = stamped; now.tv_nsec == stamped.tv_nsec && now.tv_sec == stamped.tv_sec;
       clock_gettime(CLOCK_REALTIME_COARSE, &now)) {
    std::this_thread::sleep_for(std::chrono::microseconds{200});
  }
}

}  // namespace

void finish(const Staging& staging, const PartialTree& partial, const History& history,
            Leftovers& leftovers) {
  Job& job = staging.job;
  const Cluster& cluster = job.cluster();
  const NextRecord record{staging, partial};
  job.step([&] {
    complete_files(staging, partial);
    stamp_rebuilt(staging, partial);
    record.write_pending();
  });
  job.step([&] {
    if (cluster.is_leader() && record.has_pending()) partial.sync();
  });

  // Every node has every byte on its disk.
  job.step([&] {
    if (!cluster.is_leader()) return;
    if (record.has_pending()) staging.workspace.install(state_name::pending);
    note_copy_of(staging.workspace, partial);
  });
  FinalAttributes attributes{staging};
  attributes.narrow_directories();
  job.step([&] { publish(staging, partial, leftovers.obstacles()); });
  leftovers.remove(true);

  attributes.settle_widening();
  job.step([&] {
    attributes.apply();
    record.write_final(history, leftovers);
  });
  attributes.close_directories();
  job.step([&] {
    if (!cluster.is_leader()) return;
    timespec stamped{};
    clock_gettime(CLOCK_REALTIME_COARSE, &stamped);
    staging.workspace.install(state_name::record);
    staging.workspace.clean_up();
    wait_for_file_clock(stamped);
  });
  leftovers.name_kept();
}

}  // namespace datastage
