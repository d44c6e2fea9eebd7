#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "datastage/source/daos/connection.hpp"
#include "datastage/source/daos/layout.hpp"
#include "datastage/source/daos/requests.hpp"
#include "datastage/source/source.hpp"

namespace datastage {

/// Owns the handle of an object or an array. A failure to close it loses nothing, and is ignored.
class DaosObject {
 public:
  DaosObject() = default;
  DaosObject(DaosHandle handle, decltype(&daos_obj_close) close) : handle_{handle}, close_{close} {}
  DaosObject(DaosObject&& other) noexcept { *this = std::move(other); }
  DaosObject& operator=(DaosObject&& other) noexcept {
    std::swap(handle_, other.handle_);
    std::swap(close_, other.close_);
    return *this;
  }
  ~DaosObject() {
    if (close_ != nullptr) close_(handle_, nullptr);
  }

  [[nodiscard]] DaosHandle handle() const { return handle_; }

 private:
  DaosHandle handle_{};
  decltype(&daos_obj_close) close_ = nullptr;
};

/// An open file, directory or link. Must not outlive its container.
struct DaosEntry {
  std::string path;  ///< Free of links, "." and ".."; empty for the root.
  DfsInode inode;    ///< As it was at the lookup.
  DaosObject object;
};

/// The entries of a POSIX container. Threads may share it.
///
/// It reads the container's objects itself, because libdfs looks names up, lists and stats only in blocking
/// calls. Opening and closing an object asks no server.
class DaosContainer {
 public:
  /// As DaosConnection's. Throws Error if the container has an unknown layout.
  DaosContainer(const DaosUri& uri, const std::optional<std::string>& ticket);

  [[nodiscard]] const DaosConnection& connection() const { return connection_; }
  [[nodiscard]] std::string ticket() const;

  /// Asks no server, so of its inode only the kind is known.
  [[nodiscard]] DaosEntry root_directory() const;
  [[nodiscard]] DaosEntry look_up_root() const;
  /// Does not follow a link.
  [[nodiscard]] DaosEntry look_up(const DaosEntry& directory, std::string_view name) const;
  /// Throws Error unless it is a directory of this container.
  [[nodiscard]] DaosEntry enter(const DaosEntry& directory, std::string_view name) const;
  [[nodiscard]] std::string read_link(const DaosEntry& directory, std::string_view name) const;

  /// Shows every write and truncation since the lookup. It asks all targets of the entry's object.
  [[nodiscard]] Status status(const DaosEntry& entry) const;
  /// Falls short only at the end of the file.
  [[nodiscard]] std::size_t read(const DaosEntry& file, std::span<std::byte> into,
                                 std::uint64_t offset) const;

  struct Name {
    std::shared_ptr<const DaosEntry> directory;
    std::string_view path;  ///< Of an entry in that directory.
  };
  /// Looks the names up together.
  [[nodiscard]] std::vector<DfsInode> look_up_all(std::span<const Name> names) const;
  /// As BatchReader::read(), for the files that have these inodes.
  void read_all(std::span<const DfsInode> inodes, std::span<BatchReader::Read> reads) const;
  /// Throws Error unless the entry is a regular file.
  void require_file(const DaosEntry& entry) const;

  /// The start of each part of a directory. The parts lie on different targets and share no name.
  [[nodiscard]] std::vector<DaosAnchor> parts(const DaosEntry& directory) const;
  /// The next names of a part, possibly none. Advances `anchor`.
  [[nodiscard]] std::vector<std::string> next_names(const DaosEntry& directory, DaosAnchor& anchor) const;

 private:
  /// What the first rank finds out for all.
  struct Superblock {
    DaosObjectId id{};
    DaosObjectId root{};
    std::uint64_t chunk_bytes = 0;
  };

  [[nodiscard]] Superblock read_superblock() const;
  [[nodiscard]] DaosRequest lookup_request(const DaosObject& parent, std::string_view path,
                                           DaosLookup& lookup) const;
  /// For a file or a directory.
  [[nodiscard]] DaosRequest status_request(const DaosEntry& entry, DaosArrayStatus& object) const;
  /// From a lookup whose first key is that of the inode.
  [[nodiscard]] DfsInode inode_in(const DaosLookup& lookup, std::string_view path) const;
  [[nodiscard]] DaosEntry open(std::string path, const DfsInode& inode) const;
  [[nodiscard]] DaosObject open_object(DaosObjectId id, const std::string& path) const;

  DaosConnection connection_;
  const Libdfs& library_ = connection_.library();
  Superblock superblock_;
};

}  // namespace datastage
