#include "datastage/sink/room.hpp"

#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>
#include <limits>

#include "datastage/sys/path.hpp"
#include "datastage/sys/proc.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// What one control group may still take. Its page cache does not count, since that can be evicted.
std::optional<std::uint64_t> headroom_of(const std::string& group, bool version_1) {
  const auto limit =
      parse_number(read_attribute(group + (version_1 ? "/memory.limit_in_bytes" : "/memory.max")));
  if (!limit) return std::nullopt;
  const std::string stat = try_read(group + "/memory.stat").value_or("");
  const std::uint64_t used = number_after(stat, version_1 ? "total_rss" : "anon").value_or(0) +
                             number_after(stat, version_1 ? "total_shmem" : "shmem").value_or(0);
  return *limit - std::min(*limit, used);
}

constexpr std::uint64_t unlimited_bytes = std::numeric_limits<std::uint64_t>::max();

/// The tightest of the limits of this process's control groups and their ancestors.
std::uint64_t job_memory_headroom() {
  std::uint64_t least = unlimited_bytes;
  const std::string groups = try_read("/proc/self/cgroup").value_or("");
  for (const std::string_view line : split(groups, "\n")) {
    const bool version_1 = line.find(":memory:") != std::string_view::npos;
    if (!version_1 && !line.starts_with("0::")) continue;
    const std::string mount = version_1 ? "/sys/fs/cgroup/memory" : "/sys/fs/cgroup";
    for (std::string_view group = line.substr(line.find(":/") + 1);; group = parent_of(group)) {
      least = std::min(least, headroom_of(mount + std::string{group}, version_1).value_or(least));
      if (group.empty()) break;
    }
  }
  return least;
}

}  // namespace

bool lives_in_memory(const File& file) {
  const auto type = file.file_system().f_type;
  return type == TMPFS_MAGIC || type == RAMFS_MAGIC;
}

Room room_taken_by(const Place& tree) {
  Room room;
  visit_tree(tree, IfClosed::skip,
             [&](const Place& /*place*/, std::string_view /*path*/, const Status& status) {
               room.bytes += status.allocated_bytes / (status.kind == Kind::file ? status.names : 1);
               ++room.inodes;
             });
  return room;
}

FreeRoom free_room(const File& directory) {
  // A file system that reports a total of 0 has no fixed limit.
  const struct statfs facts = directory.file_system();
  FreeRoom room;
  if (facts.f_blocks > 0) room.bytes = facts.f_bavail * facts.f_frsize;
  if (facts.f_files > 0) room.inodes = facts.f_ffree;
  if (!lives_in_memory(directory)) return room;
  room.machine_memory_bytes = meminfo_bytes("MemAvailable");
  room.job_memory_bytes = job_memory_headroom();
  return room;
}

FreeRoom FreeRoom::less(Room taken) const {
  const auto lowered = [](std::optional<std::uint64_t> limit, std::uint64_t by) {
    return limit ? std::optional{*limit - std::min(*limit, by)} : limit;
  };
  return {lowered(bytes, taken.bytes), lowered(inodes, taken.inodes),
          lowered(machine_memory_bytes, taken.bytes), job_memory_bytes};
}

FreeRoom FreeRoom::plus(Room freed) const {
  const auto raised = [](std::optional<std::uint64_t> limit, std::uint64_t by) {
    return limit ? std::optional{*limit + std::min(unlimited_bytes - *limit, by)} : limit;
  };
  return {raised(bytes, freed.bytes), raised(inodes, freed.inodes), raised(machine_memory_bytes, freed.bytes),
          job_memory_bytes};
}

std::optional<std::string> FreeRoom::lack(Room needed, std::uint64_t buffer_bytes) const {
  if (bytes && *bytes < needed.bytes) {
    return fmt::format("not enough space; it needs {} and {} is free, which is {} too little",
                       format_size(needed.bytes), format_size(*bytes), format_size(needed.bytes - *bytes));
  }
  if (inodes && *inodes < needed.inodes) {
    return fmt::format("not enough inodes; it needs {} and {} are free, which is {} too few", needed.inodes,
                       *inodes, needed.inodes - *inodes);
  }
  const std::uint64_t memory_bytes =
      std::min(machine_memory_bytes.value_or(unlimited_bytes), job_memory_bytes.value_or(unlimited_bytes));
  if (needed.bytes == 0 || memory_bytes >= needed.bytes + buffer_bytes) return std::nullopt;
  return fmt::format(
      "a tmpfs counts against the job's memory limit; the files need {} and the buffers (--memory) {}, and "
      "{} "
      "is free, which is {} too little",
      format_size(needed.bytes), format_size(buffer_bytes), format_size(memory_bytes),
      format_size(needed.bytes + buffer_bytes - memory_bytes));
}

void FreeRoom::require(const std::string& shown, Room needed, std::uint64_t buffer_bytes) const {
  if (const auto why = lack(needed, buffer_bytes)) throw no_room(shown, *why);
}

Error no_room(const std::string& shown, std::string_view why) {
  return {Exit::destination, fmt::format("no room for {}: {}", quote(shown), why), ENOSPC};
}

}  // namespace datastage
