#include <array>

#include "datastage/stage/survey.hpp"

namespace datastage {
namespace {

/// What the entries that this lane rebuilds will take. A file that may prove equal is checked once it
/// differs.
Room room_to_rebuild(const Staging& staging) {
  const Manifest& entries = staging.entries();
  Room room;
  for (std::uint32_t index = 0; index < entries.owned(); ++index) {
    if (!staging.holdings.is(index, Fact::rebuilt) || entries.first_name(index) != index) continue;
    ++room.inodes;
    if (entries.has_content(index)) room.bytes += round_up(entries[index].data_bytes(), page_bytes);
  }
  return room;
}

/// A dry run has not made the state directory.
File nearest_directory(const Target& target) {
  std::string_view path = target.state;
  while (!path.empty() && own_status(path).value_or(Status{}).kind != Kind::directory) path = parent_of(path);
  return {joined(path, ""), O_PATH | O_DIRECTORY, Exit::destination};
}

/// Returns whether it takes the room of the leftovers.
bool require_room_on_node(const Workspace& workspace, Room needed, Room of_leftovers,
                          std::uint64_t buffer_bytes) {
  const File directory = nearest_directory(workspace.target());
  const auto fits = [&] {
    try {
      require_room(directory, workspace.target().shown, needed, buffer_bytes);
      return true;
    } catch (const Error& error) {
      if (error.code() != ENOSPC) throw;
      return false;
    }
  };
  if (fits()) return false;
  // This run takes over each unfinished file of earlier runs, or removes it.
  for (const char* name : {state_name::partial, state_name::salvage}) {
    if (workspace.state()) needed = needed.less(room_taken_by({workspace.state(), name}));
  }
  if (fits()) return false;
  require_room(directory, workspace.target().shown, needed.less(of_leftovers), buffer_bytes);
  return true;
}

}  // namespace

bool check_room(const Staging& staging, const Leftovers& leftovers, std::uint64_t buffer_bytes) {
  const Cluster& cluster = staging.job.cluster();
  const Room needed = room_to_rebuild(staging);
  const Room removable = staging.options.removal == Removal::all ? leftovers.room_to_be_freed() : Room{};
  std::array sums{needed.bytes, needed.inodes, removable.bytes, removable.inodes, buffer_bytes};
  cluster.node_comm->reduce(sums, Reduce::sum);

  bool takes_their_room = false;
  staging.job.step([&] {
    const auto [bytes, inodes, removable_bytes, removable_inodes, buffers] = sums;
    if (!cluster.is_leader()) return;
    takes_their_room = require_room_on_node(staging.workspace, {bytes, inodes},
                                            {removable_bytes, removable_inodes}, buffers);
  });
  return cluster.node_comm->reduced(takes_their_room ? 1 : 0, Reduce::max) > 0;
}

}  // namespace datastage
