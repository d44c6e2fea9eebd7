#include "datastage/relocate/environment.hpp"

#include <algorithm>

#include "datastage/sys/path.hpp"

namespace datastage {

bool PathInEnvironment::is_in_bin() const { return parent_of(path) == "/bin"; }

std::string_view PathInEnvironment::in_site_packages() const {
  constexpr std::string_view directory = "/site-packages/";
  const std::size_t at = path.find(directory);
  return path.starts_with("/lib") && at != std::string::npos ? path.substr(at + directory.size()) : "";
}

std::optional<PathInEnvironment> locate(const std::vector<Environment>& environments, std::string_view path) {
  for (std::string_view root = path;; root = parent_of(root)) {
    const auto found = std::ranges::lower_bound(environments, root, std::less{}, &Environment::root);
    if (found != environments.end() && found->root == root)
      return PathInEnvironment{static_cast<std::size_t>(found - environments.begin()),
                               path.substr(root.size())};
    if (root.empty()) return std::nullopt;
  }
}

}  // namespace datastage
