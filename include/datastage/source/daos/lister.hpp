#pragma once

#include <atomic>
#include <functional>
#include <string_view>

#include "datastage/source/daos/container.hpp"

namespace datastage {

/// Lists the parts of a directory at the same time. Threads may share it.
class DaosLister {
 public:
  using Visit = std::function<void(std::string_view)>;

  explicit DaosLister(const DaosContainer& container) : container_{container} {}

  /// As Source::list(). A failure, also in `visit`, stops every part.
  void list(const DaosEntry& directory, const Visit& visit);

 private:
  struct Listing;
  void list_part(Listing& listing, DaosAnchor& anchor) const;

  const DaosContainer& container_;
  std::atomic<std::size_t> under_way_{0};
};

}  // namespace datastage
