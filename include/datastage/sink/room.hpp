#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include "datastage/sink/tree.hpp"

namespace datastage {

struct Room {
  std::uint64_t bytes = 0;
  std::uint64_t inodes = 0;

  /// What is still needed once `freed` has been given back.
  [[nodiscard]] Room less(Room freed) const {
    return {bytes - std::min(bytes, freed.bytes), inodes - std::min(inodes, freed.inodes)};
  }
};

[[nodiscard]] Room room_taken_by(const Place& tree);

/// Whether a file's pages count against the job's memory.
[[nodiscard]] bool lives_in_memory(const File& file);

/// Why the file system of `directory` cannot take that much more, if it cannot. `buffer_bytes` is what this
/// node's ranks will allocate meanwhile, which competes with a tmpfs.
[[nodiscard]] std::optional<std::string> lack_of_room(const File& directory, Room needed,
                                                      std::uint64_t buffer_bytes);

/// Throws Error with ENOSPC if there is a lack_of_room().
void require_room(const File& directory, const std::string& shown, Room needed, std::uint64_t buffer_bytes);

}  // namespace datastage
