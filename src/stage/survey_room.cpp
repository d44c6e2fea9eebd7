#include <fcntl.h>

#include <array>

#include "datastage/stage/survey.hpp"

namespace datastage {
namespace {

/// What the entries that this lane rebuilds will take. A file that may prove equal is checked once it
/// differs.
Room room_to_rebuild(const Store& store) {
  const Manifest& entries = store.entries();
  Room room;
  for (std::uint32_t index = 0; index < entries.owned(); ++index) {
    if (store.states.is_rebuilt(index) && entries.first_name(index) == index) room.add(entries[index]);
  }
  return room;
}

/// A dry run has not made the state directory.
File nearest_directory(const Target& target) {
  std::string_view path = target.state;
  while (!path.empty() && own_status(path).value_or(Status{}).kind != Kind::directory) path = parent_of(path);
  return {joined(path, ""), O_PATH | O_DIRECTORY, Exit::destination};
}

/// Returns whether it takes the `removable` room.
bool require_room_on_node(const Workspace& workspace, Room needed, Room removable,
                          std::uint64_t buffer_bytes) {
  const File directory = nearest_directory(workspace.target());
  if (!free_room(directory).lack(needed, buffer_bytes)) return false;
  // This run takes over each unfinished file of earlier runs, or removes it.
  for (const char* name : {state_name::partial, state_name::salvage}) {
    if (workspace.state()) needed = needed.less(room_taken_by({workspace.state(), name}));
  }
  if (!free_room(directory).lack(needed, buffer_bytes)) return false;
  free_room(directory).require(workspace.target().shown, needed.less(removable), buffer_bytes);
  return true;
}

}  // namespace

bool check_room(Job& job, const Store& store, Room removable, std::uint64_t buffer_bytes,
                const std::optional<FreeRoom>& at_start) {
  Comm& node_comm = *job.cluster().node_comm;
  Room needed = room_to_rebuild(store);
  node_comm.add_up({&needed.bytes, &needed.inodes, &removable.bytes, &removable.inodes, &buffer_bytes});
  bool takes_removable = false;
  job.step_on_leaders([&] {
    if (store.workspace().target().is_original) return;
    if (at_start) return at_start->require(store.workspace().target().shown, needed, buffer_bytes);
    takes_removable = require_room_on_node(store.workspace(), needed, removable, buffer_bytes);
  });
  return node_comm.any(takes_removable);
}

}  // namespace datastage
