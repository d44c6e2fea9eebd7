#include "datastage/sink/publish.hpp"

#include <unistd.h>

#include "datastage/sys/activity.hpp"

namespace datastage {
namespace {

void merge_into_place(const Place& from, const Place& to) {
  bool both_directories = false;
  bool in_the_way = false;
  {
    const Activity activity{"rename into", to.directory.path()};
    const auto ours = from.directory.status_of(from.name);
    const auto theirs = to.directory.status_of(to.name);
    if (!ours) return;
    both_directories = theirs && ours->kind == Kind::directory && theirs->kind == Kind::directory;
    in_the_way = theirs && (ours->kind == Kind::directory) != (theirs->kind == Kind::directory);
    if (!both_directories && !in_the_way) return move_entry(from, to);
  }
  if (in_the_way) {
    remove_tree(to.directory, to.name);
    return move_entry(from, to);
  }
  const File ours = open_directory(from.directory, from.name);
  const File theirs = open_up_directory(to.directory, to.name);
  for (const std::string& name : ours.names()) merge_into_place({ours, name}, {theirs, name});
}

bool is_unchanged(const Listed& listed, const Status& status) {
  if (status.kind != listed.kind) return false;
  return listed.kind != Kind::file ||
         (status.size == listed.size && is_truncation_of(status.mtime, listed.mtime));
}

}  // namespace

void remove_withdrawn(const Workspace& workspace, std::vector<Listed> withdrawn) {
  std::ranges::sort(withdrawn, std::greater{}, &Listed::path);
  TreeCursor cursor = workspace.published();
  for (const Listed& listed : withdrawn) {
    const Activity activity{"remove", listed.path};
    const auto status = cursor.status(listed.path);
    if (!status || !is_unchanged(listed, *status)) continue;
    const Place parent = cursor.at(parent_of(listed.path));
    const File directory = open_up_directory(parent.directory, parent.name);
    const std::string name{name_of(listed.path)};
    const int result =
        unlinkat(directory.descriptor(), name.c_str(), listed.kind == Kind::directory ? AT_REMOVEDIR : 0);
    if (result < 0 && errno != ENOTEMPTY) directory.check(result, "remove", name);
  }
}

void publish(const Workspace& workspace, const PartialTree& partial) {
  const File& state = workspace.state();
  if (const std::string& source = workspace.target().copy_of; !source.empty()) {
    const Activity activity{"write to", state.path()};
    File marker{partial.directory(), state_name::copy_of, O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR};
    marker.write(std::as_bytes(std::span{source}), 0);
    marker.check(fsync(marker.descriptor()), "sync");
    move_entry({partial.directory(), state_name::copy_of}, {state, state_name::copy_of});
  }
  TreeCursor published = workspace.published();
  merge_into_place({partial.directory(), state_name::tree}, published.at(""));
  remove_tree(state, state_name::record);
  move_entry({partial.directory(), state_name::record}, {state, state_name::record});
}

void seal_record(const Workspace& workspace) {
  const Activity activity{"write to", workspace.state().path()};
  set_mtime({workspace.state(), state_name::record}, {0, UTIME_NOW});
}

}  // namespace datastage
