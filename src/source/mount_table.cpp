#include "datastage/source/mount_table.hpp"

#include <fmt/core.h>
#include <mntent.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <array>
#include <climits>

#include "datastage/model/version.hpp"
#include "datastage/sys/file.hpp"
#include "datastage/sys/handle.hpp"
#include "datastage/sys/path.hpp"
#include "datastage/sys/proc.hpp"

namespace datastage {
namespace {

// By the names in /proc/mounts.

/// Their ctime is a copy of the mtime or a constant, or misses writes through mmap.
constexpr std::array untracked_types{"tmpfs",
                                     "ramfs",
                                     "hugetlbfs",
                                     "devtmpfs",
                                     "proc",
                                     "sysfs",
                                     "vfat",
                                     "fuse.s3fs",
                                     "fuse.gcsfuse",
                                     "fuse.geesefs",
                                     "msdos",
                                     "exfat",
                                     "fuse.squashfuse",
                                     "fuse.sshfs",
                                     "fuse.rclone",
                                     "fuse.erofsfuse",
                                     "fuse.squashfuse_ll",
                                     "fuse.archivemount",
                                     "fuse.fuse-zip",
                                     "fuse.mount-zip",
                                     "fuse.ratarmount",
                                     "fuse.fuse-archive",
                                     "fuse.fuseiso"};
constexpr std::array image_types{"squashfs", "erofs", "iso9660", "cramfs", "udf"};
constexpr std::array layered_types{"overlay", "fuse.fuse-overlayfs"};
constexpr std::array local_types{"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "tmpfs", "ramfs"};
/// They have hierarchical storage management, or may export a file system that has.
constexpr std::array archiving_types{"lustre", "gpfs", "nfs", "nfs4"};

constexpr std::string_view moosefs = "fuse.mfs";
/// It answers from a cache of its own, by default for a second, even if the kernel asks for fresh attributes.
constexpr std::string_view dfuse = "fuse.daos";

bool is_among(const auto& types, std::string_view type) { return std::ranges::count(types, type) > 0; }

}  // namespace

MountTable::MountTable() {
  constexpr const char* path = "/proc/self/mounts";
  const Activity activity{"read", path};
  const Handle<FILE, endmntent> table{setmntent(path, "re")};
  if (!table) throw io_error(Exit::usage, "read", path);
  std::array<char, std::size_t{4} * PATH_MAX> line{};
  for (mntent entry{}; getmntent_r(table.get(), &entry, line.data(), line.size()) != nullptr;) {
    const std::string root{without_final_slashes(entry.mnt_dir)};
    // A later mount hides the earlier ones at and below its root.
    if (!root.empty())
      mounts_.erase(mounts_.lower_bound(root + '/'), mounts_.lower_bound(root + char{'/' + 1}));
    // Some of MooseFS's clients mount it as plain "fuse", from "mfs#HOST". The kernel may escape that sign.
    const std::string_view device = entry.mnt_fsname;
    const bool is_moosefs = device.starts_with("mfs#") || device.starts_with("mfs\\043");
    mounts_[root] = {.type = std::string{is_moosefs ? moosefs : entry.mnt_type},
                     .opens_from_cache = hasmntopt(&entry, "nocto") != nullptr};
  }
}

const MountTable::Mount& MountTable::mount_at(std::string_view path) const {
  static const Mount unknown;
  for (;; path = parent_of(path)) {
    if (const auto mount = mounts_.find(path); mount != mounts_.end()) return mount->second;
    if (path.empty()) return unknown;
  }
}

std::string_view MountTable::type_at(std::string_view path) const { return mount_at(path).type; }

bool MountTable::opens_from_cache(std::string_view path) const { return mount_at(path).opens_from_cache; }

bool MountTable::is_local(std::string_view path) const { return is_among(local_types, type_at(path)); }

bool MountTable::has_lagging_times(std::string_view path) const {
  return type_at(path) == moosefs || type_at(path) == dfuse;
}

std::vector<std::string> MountTable::mounts_inside(std::string_view directory) const {
  const std::string prefix = joined(directory, "");
  std::vector<std::string> roots;
  for (auto mount = mounts_.lower_bound(prefix); mount != mounts_.end() && mount->first.starts_with(prefix);
       ++mount) {
    roots.push_back(mount->first);
  }
  return roots;
}

VolumeTraits MountTable::traits_of(std::string_view path, const Status& status) const {
  const std::string_view type = type_at(path);
  VolumeTraits traits{.tracks_changes = !is_among(untracked_types, type),
                      .is_layered = is_among(layered_types, type),
                      .is_local = is_local(path),
                      .has_lagging_times = has_lagging_times(path),
                      .may_archive = is_among(archiving_types, type)};
  if (is_among(image_types, type)) {
    traits.image = identify_image(status.device);
    traits.tracks_changes = traits.image != 0;
  }
  return traits;
}

Digest MountTable::identify_image(std::uint64_t device) const {
  const std::string loop = fmt::format("/sys/dev/block/{}:{}/loop/", major(device), minor(device));
  const std::string path = read_attribute(loop + "backing_file");
  const auto status = File::working_directory(Exit::source).target_of(path);
  if (!status || is_among(untracked_types, type_at(path))) return 0;
  return digest_of(packed(state_of(path, *status), status->inode, read_attribute(loop + "offset")));
}

}  // namespace datastage
