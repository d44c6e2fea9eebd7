#pragma once

#include <sys/stat.h>

#include <compare>
#include <cstdint>

namespace datastage {

struct Timestamp {
  std::int64_t seconds = 0;
  std::int64_t nanoseconds = 0;
  auto operator<=>(const Timestamp&) const = default;
};

enum class Kind : std::uint8_t { file, directory, link, special };

[[nodiscard]] inline Kind kind_of(mode_t mode) {
  if (S_ISREG(mode)) return Kind::file;
  if (S_ISDIR(mode)) return Kind::directory;
  return S_ISLNK(mode) ? Kind::link : Kind::special;
}

/// What statx(2) says of an entry.
struct Status {
  Kind kind = Kind::special;
  bool is_mount_point = false;
  std::uint16_t mode = 0;  ///< The twelve permission bits.
  uid_t owner = 0;
  gid_t group = 0;
  std::uint64_t size = 0;
  std::uint64_t allocated_bytes = 0;
  std::uint64_t names = 1;   ///< Hard links.
  std::uint64_t device = 0;  ///< Comparable on one host only: clients number a network mount differently.
  std::uint64_t inode = 0;
  Timestamp mtime;
  Timestamp ctime;
  Timestamp birth;  ///< Zero where the file system does not keep it.

  /// Whether two statuses from one host are of one file.
  [[nodiscard]] bool is_same_file(const Status& other) const {
    return device == other.device && inode == other.inode;
  }
};

/// The half-open range [begin, end).
struct Range {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;

  [[nodiscard]] std::uint64_t size() const { return end - begin; }
  auto operator<=>(const Range&) const = default;
};

}  // namespace datastage
