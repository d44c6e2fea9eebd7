#pragma once

#include <string>
#include <vector>

#include "datastage/sink/room.hpp"
#include "datastage/sink/workspace.hpp"

// Finding this user's copies on a node. A copy is a Target whose state directory has a record or unfinished
// work. Another run may remove one at any moment, and these functions then find nothing.

namespace datastage {

/// This user's state directories for the trees in `directory`, and for `directory` itself. That is a real
/// path, and messages call it `shown`.
[[nodiscard]] std::vector<Target> find_states_in(const std::string& directory, const std::string& shown);
/// Likewise for the tree at `path`. It has two if it was staged both whole and from several sources.
[[nodiscard]] std::vector<Target> find_states_at(const std::string& path, const std::string& shown);

/// When a run last staged the tree, found it up to date or worked on it. Nothing if it is no copy.
[[nodiscard]] std::optional<Timestamp> last_use_of(const Target& copy);
/// In local time, such as "2027-01-04 18:36".
[[nodiscard]] std::string format_minute(std::int64_t seconds);

/// If a run is at work on the tree, when it last made progress.
[[nodiscard]] std::optional<Timestamp> progress_of_run_at(const Target& copy);

/// Of an entry of a state directory. If a run changes it meanwhile, this may be too little.
[[nodiscard]] Room room_taken_in_state(const Target& copy, std::string_view name);

/// Where a copy came from.
struct CopySources {
  std::vector<std::string> first;  ///< Of a long list, only the start. Empty if it is not known.
  std::uint64_t count = 0;
  bool is_share = false;  ///< --split has given this node only a part.

  /// For Workspace::describe_sources().
  [[nodiscard]] std::string encode() const;
  [[nodiscard]] static CopySources decode(std::string_view text);
};

[[nodiscard]] CopySources sources_of(const Target& copy);

}  // namespace datastage
