#include "datastage/sink/tree.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cstdio>

#include "datastage/sys/activity.hpp"
#include "datastage/sys/path.hpp"

namespace datastage {
namespace {

std::array<timespec, 2> only_mtime(Timestamp mtime) {
  return {timespec{0, UTIME_OMIT}, timespec{mtime.seconds, mtime.nanoseconds}};
}

/// fchmod refuses an O_PATH descriptor, and that is the only kind that any mode allows.
void set_mode_of(const File& file, std::uint16_t mode) {
  file.check(chmod(fmt::format("/proc/self/fd/{}", file.descriptor()).c_str(), mode), "set the mode of");
}

File searchable_directory(const File& parent, const std::string& name) {
  const auto status = parent.status_of(name);
  if (!status || status->kind != Kind::directory) return {};
  if ((status->mode & S_IXUSR) == 0 && faccessat(parent.descriptor(), name.c_str(), X_OK, AT_EACCESS) < 0) {
    return {};
  }
  return open_directory(parent, name);
}

}  // namespace

std::optional<Place> TreeCursor::find(std::string_view path) {
  if (!base_) return std::nullopt;
  if (path.empty()) return Place{base_, root_};
  if (const std::string_view parent = parent_of(path); current_path_ != parent) {
    const auto deeper = current_path_ ? below(*current_path_, parent) : std::nullopt;
    if (!deeper) current_ = searchable_directory(base_, root_);
    current_path_.reset();
    for (const std::string_view name : split(deeper.value_or(parent), "/")) {
      if (current_) current_ = searchable_directory(current_, std::string{name});
    }
    current_path_ = parent;
  }
  if (!current_) return std::nullopt;
  return Place{current_, std::string{name_of(path)}};
}

Place TreeCursor::at(std::string_view path) {
  auto place = find(path);
  if (!place) throw io_error(Exit::destination, "find", base_.path_of(root_).append(path), ENOENT);
  return std::move(*place);
}

std::optional<Status> TreeCursor::status(std::string_view path) {
  const auto place = find(path);
  return place ? place->directory.status_of(place->name) : std::nullopt;
}

File TreeCursor::open(std::string_view path, int flags) {
  const Place place = at(path);
  return {place.directory, place.name, flags | O_NOFOLLOW | O_NONBLOCK};
}

File open_directory(const File& parent, const std::string& name) {
  return {parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW};
}

File open_up_directory(const File& parent, const std::string& name) {
  File directory = open_directory(parent, name);
  if (const std::uint16_t mode = directory.status().mode; (mode & S_IRWXU) != S_IRWXU) {
    set_mode_of(directory, mode | S_IRWXU);
  }
  return directory;
}

bool make_directory(const File& parent, const std::string& name, mode_t mode) {
  const int result = mkdirat(parent.descriptor(), name.c_str(), mode);
  if (result < 0 && errno == EEXIST) return false;
  parent.check(result, "create", name);
  return true;
}

void move_entry(const Place& from, const Place& to) {
  to.directory.check(
      renameat(from.directory.descriptor(), from.name.c_str(), to.directory.descriptor(), to.name.c_str()),
      "rename to", to.name);
}

void remove_tree(const File& parent, const std::string& name) {
  // Other ranks may be removing the same tree, or finishing a last write into it.
  constexpr int attempts = 8;
  for (int attempt = 1;; ++attempt) {
    try {
      const Activity activity{"remove from", parent.path()};
      const int result = unlinkat(parent.descriptor(), name.c_str(), 0);
      if (result == 0 || errno != EISDIR) return parent.check(result, "remove", name);
      const File directory = open_up_directory(parent, name);
      directory.list([&](std::string_view inner) { remove_tree(directory, std::string{inner}); });
      return parent.check(unlinkat(parent.descriptor(), name.c_str(), AT_REMOVEDIR), "remove", name);
    } catch (const Error& error) {
      if (error.code() == ENOENT) return;
      if (error.code() != ENOTEMPTY || attempt == attempts) throw;
    }
  }
}

void set_mode(const Place& place, std::uint16_t mode) {
  const File file{place.directory, place.name, O_PATH | O_NOFOLLOW};
  if (file.status().kind == Kind::link) {
    throw io_error(Exit::destination, "set the mode of", file.path(), ELOOP);
  }
  set_mode_of(file, mode);
}

void set_mtime(const Place& place, Timestamp mtime) {
  place.directory.check(utimensat(place.directory.descriptor(), place.name.c_str(), only_mtime(mtime).data(),
                                  AT_SYMLINK_NOFOLLOW),
                        "set the time of", place.name);
}

void set_attributes(const File& file, const Entry& entry) {
  file.check(fchmod(file.descriptor(), entry.mode), "set the mode of");
  file.check(futimens(file.descriptor(), only_mtime(entry.mtime()).data()), "set the time of");
}

bool is_truncation_of(Timestamp stored, Timestamp exact) {
  std::int64_t tick = 1;
  while (tick < 1'000'000'000 && stored.nanoseconds % (tick * 10) == 0) tick *= 10;
  return stored == Timestamp{exact.seconds, exact.nanoseconds / tick * tick};
}

}  // namespace datastage
