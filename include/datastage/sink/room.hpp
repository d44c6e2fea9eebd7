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

/// Throws Error with ENOSPC unless the file system of `directory` can take that much more. `buffer_bytes` is
/// what this node's ranks will allocate meanwhile, which competes with a tmpfs.
void require_room(const File& directory, const std::string& shown, Room needed, std::uint64_t buffer_bytes);

}  // namespace datastage
