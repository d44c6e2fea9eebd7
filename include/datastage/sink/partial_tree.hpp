#pragma once

#include <atomic>
#include <functional>
#include <span>

#include "datastage/sink/block_log.hpp"
#include "datastage/sink/part_writer.hpp"
#include "datastage/sink/workspace.hpp"

namespace datastage {

/// The private tree in which a node builds whatever it lacks. Only what is whole and synced leaves it.
/// Directories appear as they are needed. A node's ranks and threads may use it at once.
class PartialTree {
 public:
  /// If `sync_each_file`, each file is synced as it is sealed. Otherwise only sync() makes it durable.
  PartialTree(const Workspace& workspace, std::size_t lane, bool sync_each_file);

  /// Holds the tree, the journals and the next records.
  [[nodiscard]] const File& directory() const { return directory_; }
  [[nodiscard]] TreeCursor cursor() const { return {directory_, state_name::tree}; }
  [[nodiscard]] Place place_of(const Entry& entry) const;
  /// The blocks that this rank has written or found to be right.
  [[nodiscard]] BlockLog& journal() { return journal_; }
  /// Runs `work`, and journals the blocks that it has added to the vector, even if it throws.
  void with_journal(const std::function<void(std::vector<BlockDigest>&)>& work);

  /// Makes a directory, a link or an empty file, or reserves room for a file of several blocks.
  void create(const Entry& entry) const;
  /// Makes a file of several blocks whose old copy has turned out to differ, unless another thread or rank
  /// has done so. Throws Error if there is no room for it.
  void create_late(const Entry& entry) const;
  /// Takes over a file from an earlier run.
  void adopt(const Place& from, const Entry& entry) const;
  void link(const Place& first_name, const Entry& entry) const;

  /// Creates, writes and seals a small file. Returns its status.
  Status write_whole(const Entry& entry, std::span<const std::byte> content) const;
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
  void reserve(const File& file, const Entry& entry) const;
  Status seal(File file, const Entry& entry) const;
  /// Runs `attempt` on the entry's name here, again after making its parents if they are missing.
  void make(const Entry& entry, const std::function<std::int64_t(const char*)>& attempt) const;
  void make_parents(const std::string& name) const;

  const Target& target_;
  File directory_;
  BlockLog journal_;
  bool sync_each_;
  PartWriter writer_{directory_};
  std::atomic<Clock::time_point> sync_due_;
};

}  // namespace datastage
