#include "datastage/stage/final_attributes.hpp"

#include <fmt/core.h>

#include <map>

#include "datastage/engine/extras.hpp"
#include "datastage/sink/attributes.hpp"

namespace datastage {
namespace {

constexpr std::uint16_t others_rights = S_IRWXG | S_IRWXO;

/// The root may be a scratch directory that the administrator made and owns.
void unless_root_is_foreign(const Entry& entry, const std::function<void()>& change) try {
  change();
} catch (const Error& error) {
  if (error.code() != EPERM || !entry.path().empty()) throw;
}

}  // namespace

bool FinalAttributes::is_existing_directory(std::uint32_t index) const {
  return staging_.entries()[index].kind == Kind::directory && !staging_.holdings.is(index, Fact::rebuilt);
}

void FinalAttributes::narrow_directories() const {
  const auto is_too_open = [&](std::uint32_t index) {
    const FoundCopy& found = staging_.holdings.found[index];
    return is_existing_directory(index) && (found.mode & ~found.narrowed_mode & others_rights) != 0;
  };
  if (!staging_.any_entry(is_too_open)) return;
  staging_.job.step([&] {
    staging_.for_each_owned([&](std::uint32_t index, TreeCursor& published) {
      if (!is_too_open(index)) return;
      const Entry& entry = staging_.entries()[index];
      const std::uint16_t mode = staging_.holdings.found[index].narrowed_mode | S_IRWXU;
      unless_root_is_foreign(entry, [&] { set_permissions(published.at(entry.path()), {mode}); });
    });
  });
}

bool FinalAttributes::follows_source(std::uint32_t index) const {
  const bool is_as_typed = staging_.options.mode && staging_.options.mode->is_octal();
  return !is_existing_directory(index) || is_as_typed ||
         (staging_.holdings.found[index].is_directory_as_staged() && !holds_extras_[index]);
}

Permissions FinalAttributes::permissions_for(std::uint32_t index) const {
  if (follows_source(index)) return staging_.entries()[index].permissions();
  const std::uint16_t mode = staging_.holdings.found[index].narrowed_mode;
  return {staging_.options.mode ? staging_.options.mode->apply(mode, Kind::directory) : mode};
}

void FinalAttributes::settle_widening() {
  const Manifest& entries = staging_.entries();
  const auto lacks_rights = [&](std::uint32_t index, std::uint16_t mode) {
    return is_existing_directory(index) && (entries[index].mode & ~mode & others_rights) != 0;
  };
  if (!staging_.any_entry([&](std::uint32_t index) {
        return lacks_rights(index, staging_.holdings.found[index].narrowed_mode);
      })) {
    return;
  }

  // What the user has put into a directory may rely on its mode, and so may what an earlier run left there.
  const auto mark_with_ancestors = [&](std::string_view path) {
    for (;; path = parent_of(path)) {
      if (const auto index = entries.find(path)) holds_extras_[*index] = true;
      if (path.empty()) return;
    }
  };
  for_each_extra(staging_.job, entries, staging_.workspace, mark_with_ancestors,
                 [&](std::string_view path, const Error& /*error*/) { mark_with_ancestors(path); });

  Problems narrower{1};
  for (std::uint32_t index = 0; index < entries.owned(); ++index) {
    const std::uint16_t mode = permissions_for(index).mode;
    if (follows_source(index) || !lacks_rights(index, mode)) continue;
    narrower.add(fmt::format("{} was there already, and keeps mode {:04o} where the source has {:04o}",
                             staging_.shown(entries[index].path()), mode, entries[index].mode));
  }
  narrower.combine(staging_.job.cluster().world);
  if (narrower.count() > 0) staging_.job.inform(narrower_warning(narrower));
}

void FinalAttributes::apply() {
  staging_.for_each_owned([&](std::uint32_t index, TreeCursor& published) {
    const Entry& entry = staging_.entries()[index];
    const Holdings& holdings = staging_.holdings;
    if (entry.kind == Kind::directory) return finish_directory(index, published.at(entry.path()));
    const std::uint32_t first = staging_.entries().first_name(index);
    // A rename changes an entry's ctime, but not the ctimes of what a directory holds.
    const bool is_renamed = holdings.is(index, Fact::rebuilt) && holdings.found[index].has_parent;
    const bool is_changed = is_renamed || holdings.is(first, Fact::relinked);
    if (is_changed || holdings.found[first].needs_retouch()) finish_other(index, published.at(entry.path()));
  });
}

void FinalAttributes::finish_directory(std::uint32_t index, const Place& place) {
  const Entry& entry = staging_.entries()[index];
  FoundCopy& found = staging_.holdings.found[index];
  const Status status = place.status().value_or(Status{});
  const Permissions permissions = permissions_for(index);
  unless_root_is_foreign(entry, [&] {
    if (!is_stored_form_of(status.mtime, entry.mtime())) set_mtime(place, entry.mtime());
    if ((permissions.mode & S_IXUSR) == 0) {
      const std::lock_guard lock{mutex_};
      pack(closed_, entry.path(), permissions);
    } else if (status.mode != permissions.mode ||
               (permissions.group != any_group && permissions.group != status.group)) {
      set_permissions(place, permissions);
    }
  });
  // If the user has chosen the mode, the row must go on differing from it.
  const bool is_users_mode = is_existing_directory(index) && !found.is_directory_as_staged();
  found.mode = is_users_mode ? entry.mode : permissions.mode;
  found.stamp = {.identity = stamp_of(status).identity};
}

void FinalAttributes::finish_other(std::uint32_t index, const Place& place) {
  const Entry& entry = staging_.entries()[index];
  const Holdings& holdings = staging_.holdings;
  FoundCopy& found = staging_.holdings.found[index];
  bool is_edited = false;
  if (!holdings.is(index, Fact::rebuilt) && found.needs_retouch()) {
    is_edited = stamp_of(place.status().value_or(Status{})) != found.stamp;
    set_mtime(place, entry.mtime());
    if (entry.kind == Kind::file) set_permissions(place, entry.permissions());
  }
  const Status status = place.status().value_or(Status{});
  is_edited |= !is_stored_form_of(status.mtime, entry.mtime()) ||
               (entry.kind == Kind::file && status.size != entry.size);
  found.note_made(status);
  if (is_edited) found.stamp.change = 0;
}

void FinalAttributes::close_directories() const {
  const Cluster& cluster = staging_.job.cluster();
  if (cluster.world.reduced(closed_.size(), Reduce::sum) == 0) return;
  const std::vector<std::string> parts = cluster.node_comm->gather(closed_);
  staging_.job.step([&] {
    if (!cluster.is_leader()) return;
    std::map<std::string_view, Permissions, std::greater<>> deepest_first;
    for (const std::string& part : parts) {
      for (Unpacker unpack{part}; !unpack.empty();) {
        std::string_view path;
        unpack(path);
        unpack(deepest_first[path]);
      }
    }
    for (const auto& [path, permissions] : deepest_first) {
      TreeCursor published = staging_.workspace.published();
      set_permissions(published.at(path), permissions);
    }
  });
}

}  // namespace datastage
