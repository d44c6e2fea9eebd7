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

/// The tightest of the machine's memory and the limits of this process's control groups and their ancestors.
std::uint64_t memory_headroom() {
  std::uint64_t least = meminfo_bytes("MemAvailable").value_or(std::numeric_limits<std::uint64_t>::max());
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
  if (lives_in_memory(directory)) room.memory_bytes = memory_headroom();
  return room;
}

std::optional<std::string> FreeRoom::lack(Room needed, std::uint64_t buffer_bytes) const {
  if (bytes && *bytes < needed.bytes) {
    return fmt::format("not enough space; it needs {} bytes more ({}), and {} are free", needed.bytes,
                       format_size(needed.bytes), *bytes);
  }
  if (inodes && *inodes < needed.inodes)
    return fmt::format("not enough inodes; it needs {} more, and {} are free", needed.inodes, *inodes);
  if (!memory_bytes || needed.bytes == 0 || *memory_bytes >= needed.bytes + buffer_bytes) return std::nullopt;
  return fmt::format(
      "a tmpfs counts against the job's memory limit, which leaves {} bytes; the files "
      "need {} and the buffers (--memory) {}",
      *memory_bytes, format_size(needed.bytes), format_size(buffer_bytes));
}

void FreeRoom::require(const std::string& shown, Room needed, std::uint64_t buffer_bytes) const {
  if (const auto why = lack(needed, buffer_bytes))
    throw Error{Exit::destination, fmt::format("no room for {}: {}", quote(shown), *why), ENOSPC};
}

}  // namespace datastage
