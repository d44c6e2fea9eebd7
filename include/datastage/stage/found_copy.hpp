#pragma once

#include "datastage/sink/compare_copy.hpp"
#include "datastage/sink/record.hpp"

namespace datastage {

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

  void note_made(CopyStamp new_stamp, std::uint16_t new_mode) {
    stamp = new_stamp;
    mode = new_mode;
    is_made = true;
  }
  void note_made(const Status& status) { note_made(stamp_of(status), status.mode); }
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

}  // namespace datastage
