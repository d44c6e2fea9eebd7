#pragma once

#include <atomic>
#include <vector>

#include "datastage/comm/cluster.hpp"
#include "datastage/sink/local_copy.hpp"
#include "datastage/sink/record.hpp"

namespace datastage {

/// What can be true of an entry on this node. Once true, it stays so for the rest of the run.
enum class Fact : std::uint8_t {
  comparable = 1,   ///< The published file has the right size, so any of its blocks may be right.
  proven = 2,       ///< A record shows that the published file is this very version.
  salvageable = 4,  ///< An earlier run left a file of that name unfinished.
  resumed = 8,      ///< That file has blocks of this version, and this run takes it over.
  rebuilt = 16,     ///< The entry is made anew in the partial tree.
  relinked = 32,    ///< The published file has been given a further name.
};

/// Where this node has a block.
enum class Held : std::uint8_t { nowhere, published, partial };

/// What the survey found at an entry's path, and what the records say about that.
struct FoundCopy {
  CopyStamp stamp;
  Digest content = 0;         ///< As in Row, if the file is proven.
  std::uint32_t outline = 0;  ///< A tag of kind, size and mtime, for rows of version 1, which have no stamp.
  std::uint16_t mode = 0;
  std::uint16_t narrowed_mode = 0;  ///< Of a directory: what is left of its mode within the source's.
  Mismatch mismatch = Mismatch::missing;
  Kind kind = Kind::special;
  bool has_parent = false;         ///< The directory for it exists.
  bool is_own = false;             ///< It belongs to this user.
  bool has_foreign_names = false;  ///< It has more names than the source gives it.
  bool is_recorded = false;        ///< Some row has its path.
  bool is_written = false;         ///< datastage made it.
  bool has_recorded_mode = false;  ///< Its group and others have the rights that datastage gave them.
  bool is_made = false;            ///< The stamp and the mode are those of the entry as this run has made it.

  void note_made(const Status& status) {
    stamp = stamp_of(status);
    mode = status.mode;
    is_made = true;
  }
  [[nodiscard]] bool needs_retouch() const {
    return mismatch == Mismatch::mtime || mismatch == Mismatch::mode;
  }
  [[nodiscard]] bool is_directory_as_staged() const {
    return kind == Kind::directory && is_written && has_recorded_mode;
  }
  /// Whether a directory must give way to a file or a link, or a file to a directory.
  [[nodiscard]] bool is_in_the_way_of(const Entry& entry) const {
    const bool either_is_directory = kind == Kind::directory || entry.kind == Kind::directory;
    return mismatch == Mismatch::kind && either_is_directory && kind != Kind::link;
  }
};

/// What this node has of a lane's share.
class Holdings {
 public:
  explicit Holdings(const Share& share);

  // For any thread.
  [[nodiscard]] bool is(std::uint32_t entry, Fact fact) const {
    return (facts_[entry] & static_cast<std::uint8_t>(fact)) != 0;
  }
  void mark(std::uint32_t entry, Fact fact) { facts_[entry] |= static_cast<std::uint8_t>(fact); }

  /// Collective over `node_comm`. Has all lanes learn the facts about the files that they share. A file's
  /// further names are rebuilt along with it.
  void reconcile(Comm& node_comm);

  /// Collective over the world. The bytes of the blocks, by their index, for which `counts` on any node.
  [[nodiscard]] std::uint64_t bytes_anywhere(const Cluster& cluster,
                                             const std::function<bool(std::uint64_t)>& counts) const;

  std::vector<FoundCopy> found;       ///< By owned entry.
  std::vector<Held> held;             ///< By block.
  std::vector<Digest> digests;        ///< By block. One that is held and known can be forwarded.
  std::vector<std::uint8_t> arrived;  ///< By block: whether this run has written it from a transfer.

 private:
  const Share& share_;
  std::vector<std::atomic<std::uint8_t>> facts_;
};

}  // namespace datastage
