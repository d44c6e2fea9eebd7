#include "datastage/walk/ancestors.hpp"

#include "datastage/sys/pack.hpp"
#include "datastage/sys/path.hpp"

namespace datastage {

Digest Ancestors::ancestry_inside(const Status& directory) const {
  // A mount point cannot be renamed, and what lies above it differs from host to host.
  if (directory.is_mount_point) return digest_of(packed(directory.inode));
  return digest_of(packed(directory.ctime), ancestry);
}

Permissions effective_permissions(Source& source, const std::string& path, const Status& status) {
  const bool is_private = (status.mode & (S_IRWXG | S_IRWXO)) == 0;
  return {is_private ? status.mode : mode_within_acl(status.mode, source.acl(path)), status.group};
}

Ancestors AncestorCache::of(std::string_view path) {
  if (without_final_slashes(path).empty()) {
    return {source_.enforces_modes() ? Audience{} : Audience{Audience::Scope::nobody}};
  }
  const std::string directory{parent_of(path).empty() ? "/" : parent_of(path)};
  if (const std::lock_guard lock{mutex_}; inside_.contains(directory)) return inside_.at(directory);

  const Ancestors outside = of(directory);
  const Status status = source_.status(directory);
  const Ancestors inside{outside.audience.surely_past(effective_permissions(source_, directory, status)),
                         outside.ancestry_inside(status)};
  const std::lock_guard lock{mutex_};
  inside_.emplace(directory, inside);
  return inside;
}

}  // namespace datastage
