#pragma once

#include <set>

#include "datastage/sink/record.hpp"
#include "datastage/sink/room.hpp"
#include "datastage/sink/workspace.hpp"
#include "datastage/sys/thread_pool.hpp"

namespace datastage {

/// How a copy compares with its records.
struct Stock {
  bool is_readable = true;    ///< As RecordedTree::is_readable().
  bool is_published = false;  ///< A run has finished it, and none has begun to publish since.
  bool lacks_entries = false;
  bool has_changed_entries = false;
  std::uint64_t files = 0;  ///< Those that are there, changed or not.
  std::uint64_t bytes = 0;
  Digest content = 0;                 ///< Equal for copies that were staged with the same files.
  std::uint64_t removable_files = 0;  ///< Links too.
  Room removable;                     ///< What removing the tree would free.
};

/// The entries of a copy, by its records alone. It holds only a batch of them at a time. An entry at the top
/// of the tree that has a state directory of its own is another copy, and is left out.
class RecordedTree {
 public:
  /// `between_batches` may throw, to stop the work.
  RecordedTree(const Workspace& workspace, ThreadPool& threads, std::function<void()> between_batches = {});

  /// False if the record of the last good run is damaged, or of an unknown version.
  [[nodiscard]] bool is_readable() const;
  [[nodiscard]] Stock take_stock() const;

  struct Removed {
    std::uint64_t files = 0;
    std::uint64_t bytes = 0;
  };
  /// Removes the files and links that datastage wrote and nobody has changed. A node's lanes may each take a
  /// part. The leader must hold the lock.
  Removed remove_files(std::size_t lane = 0, std::size_t lanes = 1) const;
  /// Then removes the directories that datastage made, if they are empty.
  void remove_directories() const;

 private:
  struct Recorded {
    Row row;
    std::string path;
  };
  using Accept = std::function<bool(const Row&, std::string_view path)>;
  using Visit = std::function<void(const Recorded&, TreeCursor&)>;

  /// Calls `visit` on the threads, for each row that is accepted. Returns is_readable().
  bool for_each(const Accept& accept, const Visit& visit) const;
  void visit_batch(const std::vector<Recorded>& batch, const Visit& visit) const;

  const Workspace& workspace_;
  ThreadPool& threads_;
  std::function<void()> between_batches_;
  std::vector<File> records_;
  std::set<std::string, std::less<>> other_copies_;  ///< Such as "/a".
};

/// Whether a record of the copy has an entry at `path`.
[[nodiscard]] bool has_recorded_entry(const Target& copy, std::string_view path);

/// For the leader, once the files are gone. Removes the copy's directories and its state, and returns whether
/// anything is left at its path. If so, and `keeps_meaning`, a later run still takes that for the copy, and
/// not for a directory to copy into.
bool finish_removal(Workspace& workspace, const RecordedTree& tree, bool keeps_meaning);

}  // namespace datastage
