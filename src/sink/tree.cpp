#include "datastage/sink/tree.hpp"

#include <unistd.h>

#include <cstdio>

#include "datastage/sink/attributes.hpp"
#include "datastage/sys/path.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// Makes a system call that changes `directory`, again after opening it up if its mode is in the way.
std::int64_t attempt_change(const File& directory, const std::function<std::int64_t()>& attempt) {
  const std::int64_t result = attempt();
  if (result != -EACCES || directory.status().owner != geteuid()) return result;
  open_up(directory);
  return attempt();
}

std::int64_t attempt_rename(const Place& from, const Place& to, unsigned flags) {
  return attempt_change(to.directory, [&] {
    return to.directory.attempt_from(from.directory, "rename to", to.name, [&](int source, int target) {
      return flags == 0 ? renameat(source, from.name.c_str(), target, to.name.c_str())
                        : renameat2(source, from.name.c_str(), target, to.name.c_str(), flags);
    });
  });
}

}  // namespace

bool TreeCursor::descend(const File& parent, const std::string& name) {
  const auto status = parent.status_of(name);
  if (!status || status->kind != Kind::directory) return false;
  File directory = open_directory(parent, name);
  const auto may_enter = [&](int at) { return faccessat(at, name.c_str(), X_OK, AT_EACCESS); };
  const bool is_own = status->owner == geteuid();
  if (!(is_own && (status->mode & S_IXUSR) != 0) && parent.attempt("enter", name, may_enter) < 0) {
    if (if_closed_ == IfClosed::skip || !is_own) return false;
    open_up(directory);
  }
  current_ = std::move(directory);
  levels_.emplace_back(status->device, status->inode);
  return true;
}

void TreeCursor::ascend() {
  levels_.pop_back();
  current_path_.resize(parent_of(current_path_).size());
  current_ = File{current_, "..", O_PATH | O_DIRECTORY, 0, base_.path_of(root_) + current_path_};
  const Status status = current_.status();
  if (levels_.back() != std::pair{status.device, status.inode}) levels_.clear();  // It has been moved.
}

bool TreeCursor::go_to(std::string_view directory) {
  if (!levels_.empty() && current_path_ == directory) return true;
  if (absent_ && below(*absent_, directory)) return false;

  std::size_t surplus = 0;
  for (std::string_view above = current_path_; !below(above, directory); above = parent_of(above)) ++surplus;
  if (2 * surplus > levels_.size()) levels_.clear();  // The way from the root is shorter.
  for (; surplus > 0 && !levels_.empty(); --surplus) ascend();
  if (levels_.empty()) {
    current_path_.clear();
    absent_ = "";
    if (!descend(base_, root_)) return false;
  }
  for (const std::string_view name : split(directory.substr(current_path_.size()), "/")) {
    absent_ = joined(current_path_, name);
    if (!descend(current_, std::string{name})) return false;
    current_path_ = *absent_;
  }
  absent_.reset();
  return true;
}

std::optional<Place> TreeCursor::find(std::string_view path) {
  if (!base_) return std::nullopt;
  if (path.empty()) return Place{base_, root_};
  if (!go_to(parent_of(path))) return std::nullopt;
  return Place{current_, std::string{name_of(path)}};
}

Place TreeCursor::at(std::string_view path) {
  auto place = find(path);
  if (!place) throw io_error(Exit::destination, "find", base_.path_of(root_).append(path), ENOENT);
  return std::move(*place);
}

std::optional<Status> TreeCursor::status(std::string_view path) {
  const auto place = find(path);
  return place ? place->status() : std::nullopt;
}

File TreeCursor::open(std::string_view path, int flags) {
  const Place place = at(path);
  return {place.directory, place.name, flags | O_NOFOLLOW | O_NONBLOCK};
}

void visit_tree(const Place& top, IfClosed if_closed, const VisitEntry& visit) {
  struct Step {
    std::string path;
    bool is_listed = false;
  };
  TreeCursor cursor{top.directory, top.name, if_closed};
  for (std::vector<Step> ahead{{}}; !ahead.empty();) {
    const Step step = std::move(ahead.back());
    ahead.pop_back();
    const auto status = cursor.status(step.path);
    if (!status) continue;
    if (status->kind != Kind::directory || step.is_listed) {
      visit(cursor.at(step.path), step.path, *status);
      continue;
    }
    ahead.push_back({step.path, true});
    const File directory = cursor.open(step.path, O_PATH | O_DIRECTORY);
    if (if_closed == IfClosed::open_up && status->owner == geteuid()) open_up(directory);
    directory.list([&](std::string_view name) { ahead.push_back({joined(step.path, name)}); });
  }
}

File open_directory(const File& parent, const std::string& name) {
  return {parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW};
}

void open_up(const File& directory) {
  const std::uint16_t mode = directory.status().mode;
  if ((mode & S_IRWXU) != S_IRWXU) set_mode(directory, mode | S_IRWXU);
}

bool make_directory(const File& parent, const std::string& name, mode_t mode) {
  const std::int64_t result =
      parent.attempt("create", name, [&](int at) { return mkdirat(at, name.c_str(), mode); });
  return result != -EEXIST && parent.checked(result, "create", name) == 0;
}

void move_entry(const Place& from, const Place& to) {
  to.directory.checked(attempt_rename(from, to, 0), "rename to", to.name);
}

void exchange_entries(const Place& from, const Place& to, const Place& spare) {
  const std::int64_t result = attempt_rename(from, to, RENAME_EXCHANGE);
  if (result != -EINVAL) {
    to.directory.checked(result, "rename to", to.name);
    return;
  }
  open_up(to.directory);
  move_entry(to, spare);
  move_entry(from, to);
  move_entry(spare, from);
}

bool remove_entry(const Place& place, Kind kind) {
  const std::int64_t result = attempt_change(place.directory, [&] {
    return place.directory.attempt("remove", place.name, [&](int at) {
      return unlinkat(at, place.name.c_str(), kind == Kind::directory ? AT_REMOVEDIR : 0);
    });
  });
  if (result == -ENOENT || result == -ENOTEMPTY || result == -EEXIST) return false;
  return place.directory.checked(result, "remove", place.name) == 0;
}

void remove_tree(const File& parent, const std::string& name) {
  // Other ranks may be finishing a last write into the tree.
  constexpr int most_attempts = 8;
  for (int attempts = 0; parent.status_of(name); ++attempts) {
    if (attempts == most_attempts) {
      throw io_error(Exit::destination, "remove", parent.path_of(name), ENOTEMPTY);
    }
    visit_tree({parent, name}, IfClosed::open_up,
               [](const Place& place, std::string_view /*path*/, const Status& status) {
                 remove_entry(place, status.kind);
               });
  }
}

}  // namespace datastage
