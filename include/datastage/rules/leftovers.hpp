#pragma once

#include <cstdint>

// What becomes of an entry that an earlier run wrote, that is unchanged since, and that this run does not
// stage.

namespace datastage {

/// What the command line says about such leftovers.
enum class Removal : std::uint8_t { by_rule, all, none };

/// Why this run does not stage a leftover.
enum class Absence : std::uint8_t {
  dropped,       ///< It came from this source, which no longer has it.
  other_source,  ///< It belongs to the copy of another source, whose place this one takes.
  merged,        ///< It came from another source, beside this run's operands or through "SOURCE/.".
  left_out,      ///< The source still has it, but a filter leaves it out.
  dealt_away,    ///< --split gives it to other nodes.
};

enum class Fate : std::uint8_t { keep, remove, refuse };

[[nodiscard]] constexpr Fate fate_of(Absence absence, Removal removal, int nodes) {
  if (removal == Removal::all) return Fate::remove;
  // On one node datastage is used like cp, and DEST may hold the only copy.
  if (removal == Removal::none || nodes == 1) return Fate::keep;
  // Nodes that had a copy must end up like those that had none.
  if (absence == Absence::dropped || absence == Absence::dealt_away) return Fate::remove;
  return absence == Absence::other_source ? Fate::refuse : Fate::keep;
}

/// A count of regular files.
struct FileCount {
  std::uint64_t files = 0;
  std::uint64_t bytes = 0;

  void add(std::uint64_t size) {
    ++files;
    bytes += size;
  }
};

/// A source that is not mounted, or has been purged, looks as if it had dropped most of the tree.
[[nodiscard]] constexpr bool is_most_of(FileCount tree, FileCount part) {
  return 2 * part.files > tree.files || 2 * part.bytes > tree.bytes;
}

}  // namespace datastage
