#pragma once

#include <string_view>

#include "datastage/sys/hash.hpp"
#include "datastage/sys/pack.hpp"
#include "datastage/sys/status.hpp"

namespace datastage {

/// Which source file, in which state. It is part of the record's format.
///
/// A write changes a file's ctime, and no user can set that back. But renaming a directory can put another
/// file with the same size and times at the same path. Either of two tags rules that out, so that the
/// evidence survives both a mount that numbers inodes anew and a change in a directory above.
struct SourceVersion {
  Digest state = 0;            ///< From state_of().
  std::uint32_t inode = 0;     ///< A tag of the inode number.
  std::uint32_t ancestry = 0;  ///< A tag of the ctimes of the directories above.

  /// False, with both tags 0, if the file system can change a file without a trace.
  [[nodiscard]] bool is_evidence() const { return inode != 0; }
  /// Whether a file of this version must have the content that one of the `earlier` version had.
  [[nodiscard]] bool proves_equal_to(const SourceVersion& earlier) const {
    return is_evidence() && state == earlier.state &&
           (inode == earlier.inode || ancestry == earlier.ancestry);
  }
};

/// What every node must find of a file. `location` is its real path, after the Source's prefix.
[[nodiscard]] inline Digest state_of(std::string_view location, const Status& status) {
  return digest_of(packed(status.kind, status.size, status.mtime, status.ctime), digest_of(location));
}

}  // namespace datastage
