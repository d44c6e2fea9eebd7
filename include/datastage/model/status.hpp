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

/// What stat(2) says of an entry.
struct Status {
  Kind kind = Kind::special;
  std::uint16_t mode = 0;  ///< The twelve permission bits.
  std::uint64_t size = 0;
  std::uint64_t allocated_bytes = 0;
  std::uint64_t names = 1;   ///< Hard links.
  std::uint64_t device = 0;  ///< Comparable on one host only: clients number a network mount differently.
  std::uint64_t inode = 0;
  Timestamp mtime;
  Timestamp ctime;
};

[[nodiscard]] inline Status status_from(const struct stat& raw) {
  const Kind kind = S_ISREG(raw.st_mode)   ? Kind::file
                    : S_ISDIR(raw.st_mode) ? Kind::directory
                    : S_ISLNK(raw.st_mode) ? Kind::link
                                           : Kind::special;
  return {.kind = kind,
          .mode = static_cast<std::uint16_t>(raw.st_mode & ALLPERMS),
          .size = static_cast<std::uint64_t>(raw.st_size),
          .allocated_bytes = static_cast<std::uint64_t>(raw.st_blocks) * S_BLKSIZE,
          .names = raw.st_nlink,
          .device = raw.st_dev,
          .inode = raw.st_ino,
          .mtime = {raw.st_mtim.tv_sec, raw.st_mtim.tv_nsec},
          .ctime = {raw.st_ctim.tv_sec, raw.st_ctim.tv_nsec}};
}

/// The half-open range [begin, end).
struct Range {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;

  [[nodiscard]] std::uint64_t size() const { return end - begin; }
  auto operator<=>(const Range&) const = default;
};

}  // namespace datastage
