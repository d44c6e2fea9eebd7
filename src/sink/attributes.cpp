#include "datastage/sink/attributes.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>

namespace datastage {
namespace {

std::array<timespec, 2> only_mtime(Timestamp mtime) {
  return {timespec{0, UTIME_OMIT}, timespec{mtime.seconds, mtime.nanoseconds}};
}

/// Gives `file` the group, and returns the mode that is safe with the group that it then has.
std::uint16_t set_group(const File& file, Permissions permissions) {
  if (permissions.group == any_group) return permissions.mode;
  const std::int64_t result = file.attempt("set the group of", {}, [&](int descriptor) {
    return fchownat(descriptor, "", static_cast<uid_t>(-1), permissions.group, AT_EMPTY_PATH);
  });
  // EINVAL is for a group that a container does not map.
  if (result == -EPERM || result == -EINVAL || result == -EOPNOTSUPP) return permissions.without_group().mode;
  file.checked(result, "set the group of");
  return permissions.mode;
}

}  // namespace

// fchmod refuses an O_PATH descriptor, and that is the only kind that any mode allows.
void set_mode(const File& file, std::uint16_t mode) {
  file.call("set the mode of", {},
            [&](int descriptor) { return chmod(fmt::format("/proc/self/fd/{}", descriptor).c_str(), mode); });
}

void set_permissions(const Place& place, Permissions permissions) {
  const File file{place.directory, place.name, O_PATH | O_NOFOLLOW};
  const Status status = file.status();
  if (status.kind == Kind::link) throw io_error(Exit::destination, "set the mode of", file.path(), ELOOP);
  if (permissions.group == status.group) permissions.group = any_group;
  if (permissions.group != any_group) set_mode(file, Permissions{status.mode}.without_group().mode);
  set_mode(file, set_group(file, permissions));
}

void set_mtime(const Place& place, Timestamp mtime) {
  place.directory.call("set the time of", place.name, [&](int at) {
    return utimensat(at, place.name.c_str(), only_mtime(mtime).data(), AT_SYMLINK_NOFOLLOW);
  });
}

void set_attributes(const File& file, const Entry& entry) {
  const std::uint16_t mode = set_group(file, entry.permissions());
  file.call("set the mode of", {}, [&](int descriptor) { return fchmod(descriptor, mode); });
  file.call("set the time of", {},
            [&](int descriptor) { return futimens(descriptor, only_mtime(entry.mtime()).data()); });
}

bool has_permissions(const Status& found, Permissions permissions) {
  const bool has_group = permissions.group == any_group || permissions.group == found.group;
  return found.mode == (has_group ? permissions : permissions.without_group()).mode;
}

bool is_stored_form_of(Timestamp stored, Timestamp exact) {
  // Every file system of Linux holds the times of 32 bits, and clamps a time to its own range.
  if (stored.seconds >= INT32_MAX && stored.seconds < exact.seconds) return true;
  if (stored.seconds <= INT32_MIN && stored.seconds > exact.seconds) return true;
  std::int64_t tick = 1;
  while (tick < 1'000'000'000 && stored.nanoseconds % (tick * 10) == 0) tick *= 10;
  return stored == Timestamp{exact.seconds, exact.nanoseconds / tick * tick};
}

}  // namespace datastage
