#pragma once

// How DAOS lays a POSIX container out in objects, as src/client/dfs/README.md in its source describes it.
// A directory is an object with a key for each name, and a file is an array of bytes.

#include <cstdint>
#include <string_view>

#include "datastage/source/daos/libdfs.hpp"
#include "datastage/sys/status.hpp"

namespace datastage {

/// The one that is described here. DAOS 2.4 to 2.8 mount no other.
constexpr std::uint16_t dfs_layout_version = 3;

namespace dfs_key {

// In the superblock, which also holds the entry of the root.
constexpr std::string_view superblock = "DFS_SB_METADATA";
constexpr std::string_view layout_version = "DFS_LAYOUT_VERSION";
constexpr std::string_view chunk_bytes = "DFS_CHUNK_SIZE";
constexpr std::string_view root = "/";

// Below each name.
constexpr std::string_view inode = "DFS_INODE";
constexpr std::string_view link_text = "DFS_SLINK";
/// The extended attribute of a directory that stands for another container.
constexpr std::string_view junction = "x:user.daos";

}  // namespace dfs_key

/// What a directory holds about one of its names.
struct DfsInode {
  static constexpr std::size_t stored_bytes = 88;

  [[nodiscard]] static DfsInode parse(std::string_view stored);

  /// As libdfs reports it, given the state of the entry's own object. A link has none.
  [[nodiscard]] Status status(const Libdfs& library, DaosArrayStatus object) const;

  mode_t mode = 0;
  DaosObjectId id{};
  uid_t owner = 0;
  gid_t group = 0;
  Timestamp mtime;
  Timestamp ctime;
  std::uint64_t chunk_bytes = 0;  ///< 0 stands for the container's default.
  std::uint64_t link_bytes = 0;
  std::uint64_t write_before_mtime = 0;  ///< The epoch of the object's last write when the mtime was set.
};

}  // namespace datastage
