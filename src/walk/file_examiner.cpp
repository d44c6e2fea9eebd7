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
/// A file that takes less than this part of its size has more zeros than compression would explain.
constexpr std::uint64_t best_compression = 16;

/// A file whose data is on tape has one block on Lustre, and none elsewhere. Asking for its holes recalls it
/// on Lustre, and elsewhere it could pass for one large hole.
bool may_be_archived(const Status& status, const VolumeTraits& volume) {
  return volume.may_archive && status.allocated_bytes <= S_BLKSIZE;
}

Range all_blocks_of(const Status& file) { return {0, divide_up(file.size, block_bytes)}; }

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
  const VolumeTraits volume = source_.volume(path, status);
  if (status.size == 0) confirm_empty(path, entry.version.state, volume);
  const auto blocks = data_blocks(path, status, volume);
  entry.sparse = blocks.has_value();
  std::vector<Range> data = blocks.value_or(std::vector<Range>{});

  entry.has_lagging_times = volume.has_lagging_times;
  if (changes_show(status, volume)) {
    // A copy that was made from another map of holes may have other content.
    const bool is_read_whole = data == std::vector{all_blocks_of(status)};
    const Digest salt = digest_of(is_read_whole ? "" : as_text(std::span{data}), volume.image);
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

// Nobody will read the file, so nobody else would notice that its size is wrong.
void FileExaminer::confirm_empty(const std::string& path, Digest state, const VolumeTraits& volume) {
  const std::string location = source_.prefix() + path;
  if (!volume.may_archive) {
    return require_unchanged(*source_.open(path, Caching::buffered), location, state, 0, {}, 0);
  }
  // Reading recalls even an empty file.
  if (state_of(location, source_.status(path)) != state) throw changed_while_read(location);
}

std::optional<std::vector<Range>> FileExaminer::data_blocks(const std::string& path, const Status& status,
                                                            const VolumeTraits& volume) {
  if (!trust_holes_ || !may_be_sparse(status) || may_be_archived(status, volume)) return std::nullopt;
  const std::vector<Range> bytes = source_.open(path, Caching::buffered)->data_ranges(status.size);
  const bool reports_holes = bytes != std::vector{Range{0, status.size}};
  if (!reports_holes && status.allocated_bytes >= status.size / best_compression) return std::nullopt;

  std::vector<Range> blocks = blocks_covering(bytes);
  std::uint64_t data_bytes = 0;
  for (const Range& range : blocks) data_bytes += range.size() * block_bytes;
  // Some file systems report data as holes while it is in flight. Their own indexes take a little room too.
  if (status.allocated_bytes > data_bytes + data_bytes / 64) return std::vector{all_blocks_of(status)};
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
