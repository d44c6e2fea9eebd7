#include "datastage/stage/final_attributes.hpp"

#include <fmt/core.h>

#include <map>

#include "datastage/catalog/catalog.hpp"
#include "datastage/engine/extras.hpp"
#include "datastage/sink/attributes.hpp"

namespace datastage {
namespace {

/// The root may be a scratch directory that the administrator made and owns.
void unless_root_is_foreign(const Entry& entry, const std::function<void()>& change) try {
  change();
} catch (const Error& error) {
  if (error.code() != EPERM || !entry.path().empty()) throw;
}

}  // namespace

bool FinalAttributes::any_entry(const std::function<bool(std::uint32_t)>& holds) const {
  bool found = false;
  for (std::uint32_t index = 0; index < store_.entries().owned() && !found; ++index) found = holds(index);
  return job_.cluster().world.any(found);
}

bool FinalAttributes::is_existing_directory(std::uint32_t index) const {
  return store_.entries()[index].kind == Kind::directory && store_.share().is_wanted(index) &&
         !store_.states.is_rebuilt(index);
}

void FinalAttributes::narrow_directories() const {
  const auto is_too_open = [&](std::uint32_t index) {
    const FoundCopy& found = store_.found[index];
    return is_existing_directory(index) && (found.mode & ~found.narrowed_mode & others_rights) != 0;
  };
  if (!any_entry(is_too_open)) return;
  job_.step([&] {
    store_.for_each_owned([&](std::uint32_t index, TreeCursor& published) {
      if (!is_too_open(index)) return;
      const Entry& entry = store_.entries()[index];
      const std::uint16_t mode = store_.found[index].narrowed_mode | S_IRWXU;
      unless_root_is_foreign(entry, [&] { set_permissions(published.at(entry.path()), {mode}); });
    });
  });
}

bool FinalAttributes::follows_source(std::uint32_t index) const {
  const bool is_as_typed = chmod_ && chmod_->is_octal();
  return !is_existing_directory(index) || is_as_typed ||
         (store_.found[index].is_directory_as_staged() && !holds_extras_[index]);
}

Permissions FinalAttributes::permissions_for(std::uint32_t index) const {
  if (follows_source(index)) return store_.entries()[index].permissions();
  const std::uint16_t mode = store_.found[index].narrowed_mode;
  return {chmod_ ? chmod_->apply(mode, Kind::directory) : mode};
}

void FinalAttributes::settle_widening() {
  const Manifest& entries = store_.entries();
  const auto lacks_rights = [&](std::uint32_t index, std::uint16_t mode) {
    return is_existing_directory(index) && (entries[index].mode & ~mode & others_rights) != 0;
  };
  const auto may_stay_narrower = [&](std::uint32_t index) {
    return lacks_rights(index, store_.found[index].narrowed_mode);
  };
  if (!any_entry(may_stay_narrower)) return;

  // What the user has put into a directory may rely on its mode, and so may what an earlier run left there.
  const auto mark_with_ancestors = [&](std::string_view path) {
    for (;; path = parent_of(path)) {
      if (const auto index = entries.find(path)) holds_extras_[*index] = true;
      if (path.empty()) return;
    }
  };
  for_each_extra(job_, store_, mark_with_ancestors,
                 [&](std::string_view path, const Error& /*error*/) { mark_with_ancestors(path); });

  Problems narrower{1};
  for (std::uint32_t index = 0; index < entries.owned(); ++index) {
    const std::uint16_t mode = permissions_for(index).mode;
    if (follows_source(index) || !lacks_rights(index, mode)) continue;
    narrower.add(fmt::format("{} was there already, and keeps mode {:04o} where the source has {:04o}",
                             store_.shown(entries[index].path()), mode, entries[index].mode));
  }
  narrower.combine(job_.cluster().world);
  if (narrower.count() > 0) job_.inform(narrower_warning(narrower));
}

void FinalAttributes::apply() {
  store_.for_each_owned([&](std::uint32_t index, TreeCursor& published) {
    const Entry& entry = store_.entries()[index];
    if (entry.kind == Kind::directory) return finish_directory(index, published.at(entry.path()));
    const std::uint32_t first = store_.entries().first_name(index);
    // A rename changes an entry's ctime, but not the ctimes of what a directory holds.
    const bool is_renamed = store_.states.is_rebuilt(index) && store_.found[index].has_parent;
    const bool is_changed = is_renamed || store_.states.is_relinked(first);
    if (is_changed || store_.found[first].needs_retouch()) finish_other(index, published.at(entry.path()));
  });
}

void FinalAttributes::finish_directory(std::uint32_t index, const Place& place) {
  const Entry& entry = store_.entries()[index];
  FoundCopy& found = store_.found[index];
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
  const Entry& entry = store_.entries()[index];
  FoundCopy& found = store_.found[index];
  bool is_edited = false;
  if (!store_.states.is_rebuilt(index) && found.needs_retouch()) {
    is_edited = stamp_of(place.status().value_or(Status{})) != found.stamp;
    set_mtime(place, entry.mtime());
    if (entry.kind == Kind::file) set_permissions(place, entry.permissions());
  }
  const Status status = place.status().value_or(Status{});
  is_edited |= !is_stored_form_of(status.mtime, entry.mtime()) ||
               (entry.kind == Kind::file && status.size != size_of_copy(entry, store_.final_rewrite(index)));
  found.note_made(status);
  if (is_edited) found.stamp.change = 0;
}

void FinalAttributes::close_directories() const {
  const Cluster& cluster = job_.cluster();
  if (cluster.world.all(closed_.empty())) return;
  const std::vector<std::string> parts = cluster.node_comm->gather(closed_);
  job_.step_on_leaders([&] {
    std::map<std::string_view, Permissions, std::greater<>> deepest_first;
    for (const std::string& part : parts) {
      for (Unpacker unpack{part}; !unpack.empty();) {
        std::string_view path;
        unpack(path);
        unpack(deepest_first[path]);
      }
    }
    for (const auto& [path, permissions] : deepest_first) {
      TreeCursor published = store_.workspace().published();
      set_permissions(published.at(path), permissions);
    }
  });
}

}  // namespace datastage
