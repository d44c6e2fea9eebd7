#include "datastage/sink/publish.hpp"

#include <unistd.h>

#include <cstdio>

namespace datastage {
namespace {

/// For what rename() will not replace. The old entry ends up in `from`'s directory, and goes with that.
void exchange_entries(const Place& from, const Place& to, const Status& old) {
  if (old.kind == Kind::directory) (void)open_up_directory(to.directory, to.name);  // Its ".." changes.
  const int result = renameat2(from.directory.descriptor(), from.name.c_str(), to.directory.descriptor(),
                               to.name.c_str(), RENAME_EXCHANGE);
  if (result == 0 || errno != EINVAL) return to.directory.check(result, "rename to", to.name);
  remove_tree(to.directory, to.name);  // NFS and older ZFS cannot exchange.
  move_entry(from, to);
}

void merge_into_place(const Place& from, const Place& to, const ThreadPool& threads) {
  threads.check_cancelled();
  const std::string path = to.directory.path_of(to.name);
  const Activity activity{"rename to", path};
  const auto ours = from.directory.status_of(from.name);
  const auto theirs = to.directory.status_of(to.name);
  if (!ours) return;
  if (!theirs || (ours->kind != Kind::directory && theirs->kind != Kind::directory)) {
    return move_entry(from, to);
  }
  if (ours->kind != theirs->kind) return exchange_entries(from, to, *theirs);
  const File source = open_directory(from.directory, from.name);
  const File destination = open_up_directory(to.directory, to.name);
  for (const std::string& name : source.names()) {
    merge_into_place({source, name}, {destination, name}, threads);
  }
}

std::vector<std::string_view> remove_withdrawn(const Workspace& workspace, std::vector<Listed> withdrawn) {
  std::ranges::sort(withdrawn, std::greater{}, &Listed::path);
  TreeCursor cursor = workspace.published();
  std::vector<std::string_view> removed;
  for (const Listed& listed : withdrawn) {
    const EntryActivity activity{"remove", workspace.target(), listed.path};
    if (!listed.describes(cursor.status(listed.path))) continue;
    const Place parent = cursor.at(parent_of(listed.path));
    const File directory = open_up_directory(parent.directory, parent.name);
    const std::string name{name_of(listed.path)};
    const int result =
        unlinkat(directory.descriptor(), name.c_str(), listed.kind == Kind::directory ? AT_REMOVEDIR : 0);
    if (result < 0 && errno != ENOTEMPTY) directory.check(result, "remove", name);
    if (result == 0) removed.push_back(listed.path);
  }
  return removed;
}

/// Moves one of the state directory's entries there from `partial`.
void replace_state(const Workspace& workspace, const PartialTree& partial, const char* name) {
  const Activity activity{"write to", workspace.state().path()};
  const Place from{partial.directory(), name};
  const Place to{workspace.state(), name};
  const auto old = to.directory.status_of(name);
  old ? exchange_entries(from, to, *old) : move_entry(from, to);
}

void note_copy_of(const Workspace& workspace, const PartialTree& partial) {
  const Activity activity{"write to", workspace.state().path()};
  File marker{partial.directory(), state_name::copy_of, O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR};
  marker.write(std::as_bytes(std::span{workspace.target().copy_of}), 0);
  marker.check(fsync(marker.descriptor()), "sync");
  replace_state(workspace, partial, state_name::copy_of);
}

}  // namespace

std::vector<std::string_view> publish(const Workspace& workspace, const PartialTree& partial,
                                      std::vector<Listed> withdrawn, const ThreadPool& threads) {
  if (!workspace.target().copy_of.empty()) note_copy_of(workspace, partial);
  TreeCursor published = workspace.published();
  merge_into_place({partial.directory(), state_name::tree}, published.at(""), threads);
  auto removed = remove_withdrawn(workspace, std::move(withdrawn));
  threads.check_cancelled();
  replace_state(workspace, partial, state_name::record);
  return removed;
}

void seal_record(const Workspace& workspace) {
  const Activity activity{"write to", workspace.state().path()};
  set_mtime({workspace.state(), state_name::record}, {0, UTIME_NOW});
}

}  // namespace datastage
