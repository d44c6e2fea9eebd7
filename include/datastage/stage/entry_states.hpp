#pragma once

#include <atomic>
#include <vector>

#include "datastage/comm/comm.hpp"
#include "datastage/model/share.hpp"

namespace datastage {

/// What becomes of each of a lane's entries on this node. Threads may share it.
///
/// An entry starts with no mark, which means that the published one stays. Marks are only ever added:
///
///     proven, comparable     the survey has found a file that may stay, or be forwarded
///     unfinished -> resumed  it has found an earlier run's file, and then blocks in it
///     rebuilt                the entry must be made anew; a resumed file is, if this node wants it
///     relinked               publishing has given the file a further name
class EntryStates {
 public:
  explicit EntryStates(const Share& share) : share_{share}, marks_(share.entries.size()) {}

  /// A record shows that the published file is this very version.
  [[nodiscard]] bool is_proven(std::uint32_t entry) const { return has(entry, proven); }
  /// The published file has the right size, so any of its blocks may be right.
  [[nodiscard]] bool is_comparable(std::uint32_t entry) const { return has(entry, comparable); }
  /// An earlier run left a file of that name unfinished.
  [[nodiscard]] bool is_unfinished(std::uint32_t entry) const { return has(entry, unfinished); }
  /// That file has blocks of this version, and this run takes it over.
  [[nodiscard]] bool is_resumed(std::uint32_t entry) const { return has(entry, resumed); }
  /// The entry is made anew in the partial tree.
  [[nodiscard]] bool is_rebuilt(std::uint32_t entry) const { return has(entry, rebuilt); }
  [[nodiscard]] bool is_relinked(std::uint32_t entry) const { return has(entry, relinked); }

  void mark_proven(std::uint32_t entry);
  void mark_comparable(std::uint32_t entry);
  void mark_unfinished(std::uint32_t entry);
  void mark_resumed(std::uint32_t entry);
  void mark_rebuilt(std::uint32_t entry) { marks_[entry] |= rebuilt; }
  void mark_relinked(std::uint32_t entry);

  /// Collective over `node_comm`. Has all lanes learn the marks of the files that they share. A file's
  /// further names are rebuilt along with it.
  void reconcile(Comm& node_comm);

 private:
  enum Mark : std::uint8_t {
    proven = 1,
    comparable = 2,
    unfinished = 4,
    resumed = 8,
    rebuilt = 16,
    relinked = 32
  };

  [[nodiscard]] bool has(std::uint32_t entry, Mark mark) const { return (marks_[entry] & mark) != 0; }

  const Share& share_;
  std::vector<std::atomic<std::uint8_t>> marks_;
};

}  // namespace datastage
