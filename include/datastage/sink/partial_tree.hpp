#pragma once

#include <atomic>

#include <functional>
#include <span>

#include "datastage/sink/workspace.hpp"

namespace datastage {

/// The private tree in which a node builds whatever it lacks. Only what is whole and synced leaves it.
/// Directories appear as they are needed. A node's ranks and threads may use it at once.
class PartialTree {
 public:
  explicit PartialTree(const Workspace& workspace);

  /// Holds the tree, the journals and the next record.
  [[nodiscard]] const File& directory() const { return directory_; }
  [[nodiscard]] TreeCursor cursor() const { return {directory_, state_name::tree}; }

  /// Whether each file is synced as it is sealed. Otherwise only sync() makes it durable.
  void sync_each_file(bool each) { sync_each_ = each; }

  /// Makes a directory, a link or an empty file, or reserves room for a file of several blocks.
  void create(const Entry& entry) const;
  /// Takes over a file from a killed run.
  void adopt(const Place& from, const Entry& entry) const;
  void link(const Place& first_name, const Entry& entry) const;

  /// Creates, writes and seals a file of one block.
  void write_whole(const Entry& entry, std::span<const std::byte> content) const;
  /// Writes into a file that exists. For a large file, `content` is padded to whole pages.
  /// `blank` says that the range has never been written, so a sparse file's zeros can stay holes.
  void write_part(const Entry& entry, std::span<const std::byte> content, std::uint64_t offset,
                  bool blank) const;
  /// Gives a file that write_part() wrote its length, mode and mtime.
  void seal(const Entry& entry) const;

  /// Makes every sealed file durable.
  void sync() const;
  /// Syncs now and then, on one thread at a time. The kernel would keep small files dirty until the end.
  void sync_if_due();

  [[nodiscard]] static bool is_written_whole(const Entry& entry) {
    return entry.size > 0 && entry.size <= block_bytes;
  }

 private:
  [[nodiscard]] File open(const Entry& entry, int flags) const;
  void seal(File file, const Entry& entry) const;
  /// Runs `call` on the entry's name here, again after making its parents if they are missing.
  void make(const Entry& entry, const std::function<int(const char*)>& call) const;
  void make_parents(const std::string& name) const;

  const Target& target_;
  File directory_;
  bool in_memory_ = false;
  bool sync_each_ = false;
  std::atomic<Clock::time_point> sync_due_;
};

}  // namespace datastage
