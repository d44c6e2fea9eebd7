#pragma once

#include <map>
#include <string>
#include <vector>

#include "datastage/source/source.hpp"

namespace datastage {

/// The file systems that are mounted on this host. Paths are absolute and free of links.
class MountTable {
 public:
  MountTable();

  /// Of the file system that holds `path`, as /proc/mounts names it.
  [[nodiscard]] std::string_view type_at(std::string_view path) const;
  [[nodiscard]] VolumeTraits traits_of(std::string_view path, const Status& status) const;
  // As in VolumeTraits.
  [[nodiscard]] bool is_local(std::string_view path) const;
  [[nodiscard]] bool has_lagging_times(std::string_view path) const;
  /// Whether opening a file leaves it the cached pages of an older version, as on NFS with `nocto`.
  [[nodiscard]] bool opens_from_cache(std::string_view path) const;
  /// The mount points at any depth inside `directory`.
  [[nodiscard]] std::vector<std::string> mounts_inside(std::string_view directory) const;

 private:
  struct Mount {
    std::string type;
    bool opens_from_cache = false;
  };

  [[nodiscard]] const Mount& mount_at(std::string_view path) const;
  /// The state of the file behind a loop device, or 0 if there is none that can be trusted.
  [[nodiscard]] Digest identify_image(std::uint64_t device) const;

  std::map<std::string, Mount, std::less<>> mounts_;  ///< By mount point, which is "" for the root.
};

}  // namespace datastage
