#pragma once

#include <map>
#include <mutex>

#include "datastage/rules/access.hpp"
#include "datastage/source/source.hpp"

namespace datastage {

/// What the directories above an entry of the source say about it.
struct Ancestors {
  Audience audience;    ///< Who can surely come this far.
  Digest ancestry = 0;  ///< Changes when any of them is renamed or replaced.

  /// The ancestry of the entries of a directory that has these ancestors.
  [[nodiscard]] Digest ancestry_inside(const Status& directory) const;
};

/// An entry's mode and group, less what its ACL denies to anyone.
[[nodiscard]] Permissions effective_permissions(Source& source, const std::string& path,
                                                const Status& status);

/// Looks up the directories above operands and the targets of links, once each. Threads may share it.
class AncestorCache {
 public:
  explicit AncestorCache(Source& source) : source_{source} {}

  /// `path` is absolute and free of links.
  [[nodiscard]] Ancestors of(std::string_view path);

 private:
  Source& source_;
  std::mutex mutex_;
  std::map<std::string, Ancestors, std::less<>> inside_;  ///< By directory.
};

}  // namespace datastage
