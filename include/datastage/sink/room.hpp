#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include "datastage/model/entry.hpp"
#include "datastage/sink/tree.hpp"

namespace datastage {

/// The unit in which local file systems hand out room, as they are usually made.
constexpr std::uint64_t disk_block_bytes = 4096;

struct Room {
  std::uint64_t bytes = 0;
  std::uint64_t inodes = 0;

  /// Adds what a new copy of the entry takes.
  void add(const Entry& entry) {
    ++inodes;
    if (entry.kind == Kind::file) bytes += round_up(entry.data_bytes(), disk_block_bytes);
  }
  [[nodiscard]] Room plus(Room other) const { return {bytes + other.bytes, inodes + other.inodes}; }
  [[nodiscard]] bool is_empty() const { return bytes == 0 && inodes == 0; }
  /// What is still needed once `freed` has been given back.
  [[nodiscard]] Room less(Room freed) const {
    return {bytes - std::min(bytes, freed.bytes), inodes - std::min(inodes, freed.inodes)};
  }
};

[[nodiscard]] Room room_taken_by(const Place& tree);

/// Whether a file's pages count against the job's memory.
[[nodiscard]] bool lives_in_memory(const File& file);

/// What a file system could still take at some moment. Nothing stands for no limit.
struct FreeRoom {
  std::optional<std::uint64_t> bytes;
  std::optional<std::uint64_t> inodes;
  // For a tmpfs:
  std::optional<std::uint64_t> machine_memory_bytes;
  std::optional<std::uint64_t> job_memory_bytes;

  /// Once other jobs have taken that much.
  [[nodiscard]] FreeRoom less(Room taken) const;
  /// Once that much of other jobs' files is gone. They may not count against this job's memory.
  [[nodiscard]] FreeRoom plus(Room freed) const;

  /// Why that much more does not fit, if it does not. `buffer_bytes` is what this node's ranks will allocate
  /// meanwhile, which competes with a tmpfs.
  [[nodiscard]] std::optional<std::string> lack(Room needed, std::uint64_t buffer_bytes) const;
  /// Throws Error with ENOSPC if there is a lack().
  void require(const std::string& shown, Room needed, std::uint64_t buffer_bytes) const;
};

/// `why` starts with a FreeRoom::lack().
[[nodiscard]] Error no_room(const std::string& shown, std::string_view why);

[[nodiscard]] FreeRoom free_room(const File& directory);

}  // namespace datastage
