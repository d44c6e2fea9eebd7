#include "datastage/walk/file_examiner.hpp"

#include <ctime>

#include "datastage/sys/mapping.hpp"
#include "datastage/sys/path.hpp"

namespace datastage {
namespace {

/// How far the storage's clock may be behind this host's.
constexpr std::int64_t clock_skew_seconds = 10;
/// The year 2000. An earlier ctime was made up, as by a tool that builds reproducible images.
constexpr std::int64_t earliest_real_ctime = 946'684'800;

/// Whether every change to the file shows in its SourceVersion.
bool changes_show(const Status& status, const VolumeTraits& volume) {
  if (!volume.tracks_changes) return false;
  if (volume.image != 0) return true;
  const bool looks_like_an_image = status.ctime == status.mtime && status.ctime.nanoseconds == 0;
  return status.ctime.seconds >= earliest_real_ctime && !(volume.is_layered && looks_like_an_image);
}

/// Hosts number a mount differently, so it is identified by the path of its root instead.
Digest identify_volume(Source& source, std::string_view file, std::uint64_t device) {
  std::string_view root = file;
  while (!root.empty() && source.status(joined(parent_of(root), "")).device == device) root = parent_of(root);
  // An overlay file system may give a file another device than its directory.
  return root == file ? 0 : digest_of(root);
}

}  // namespace

bool is_recent(Timestamp ctime) { return ctime.seconds + clock_skew_seconds >= std::time(nullptr); }

std::vector<Range> FileExaminer::examine(const std::string& path, const Status& status, Digest ancestry,
                                         Entry& entry) {
  const std::string location = source_.prefix() + path;
  source_.check_readable(path, status);
  entry.size = status.size;
  entry.version.state = state_of(location, status);
  if (status.size == 0) {  // Nobody will read it, so nobody else would notice that the size is wrong.
    require_unchanged(*source_.open(path, Caching::buffered), location, entry.version.state, 0, {}, 0);
  }
  entry.sparse = may_be_sparse(status);
  std::vector<Range> data = entry.sparse ? data_blocks(path, status) : std::vector<Range>{};

  const VolumeTraits volume = source_.volume(path, status);
  entry.has_lagging_times = volume.has_lagging_times;
  if (changes_show(status, volume)) {
    // A copy that was made from another map of holes may have other content.
    const Digest salt = digest_of(as_text(std::span{data}), volume.image);
    entry.version.inode = tag_of(packed(status.inode), salt);
    entry.version.ancestry = tag_of(packed(ancestry), salt);
    entry.is_recent = is_recent(status.ctime);
    entry.has_coarse_clock = status.ctime.nanoseconds == 0;
  }
  if (status.names > 1) {
    // Layers number their inodes independently, and then only a real ctime tells two files apart.
    const bool may_collide = !entry.version.is_evidence() && !volume.is_local;
    const Digest content = may_collide ? digest_content(path, status) : 0;
    const Digest group = link_group(path, status) ^ content;
    entry.link_group = group | 1U;  // 0 stands for a file with one name.
  }
  return data;
}

std::vector<Range> FileExaminer::data_blocks(const std::string& path, const Status& status) {
  const Range whole{0, divide_up(status.size, block_bytes)};
  if (!trust_holes_) return {whole};
  std::vector<Range> blocks =
      blocks_covering(source_.open(path, Caching::buffered)->data_ranges(status.size));
  std::uint64_t data_bytes = 0;
  for (const Range& range : blocks) data_bytes += range.size() * block_bytes;
  // Some file systems report data as holes while it is in flight. Their own indexes take a little room too.
  if (status.allocated_bytes > data_bytes + data_bytes / 64) return {whole};
  return blocks;
}

std::uint64_t FileExaminer::link_group(const std::string& path, const Status& status) {
  const std::lock_guard lock{mutex_};
  if (!volume_ids_.contains(status.device)) {
    volume_ids_[status.device] = identify_volume(source_, path, status.device);
  }
  return digest_of(packed(status.inode, status.ctime), volume_ids_[status.device]);
}

Digest FileExaminer::digest_content(const std::string& path, const Status& status) {
  const auto file = source_.open(path, Caching::buffered);
  const auto buffer = thread_scratch(small_file_bytes);
  Digest digest = 0;
  for (std::uint64_t offset = 0; offset < status.size; offset += buffer.size()) {
    digest = digest_of(buffer.first(file->read(buffer, offset)), digest);
  }
  return digest;
}

}  // namespace datastage
