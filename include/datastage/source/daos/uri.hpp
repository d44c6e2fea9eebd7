#pragma once

#include <string>
#include <string_view>

namespace datastage {

/// daos://POOL/CONTAINER[/PATH], with pool and container each given by label or UUID.
struct DaosUri {
  std::string pool;
  std::string container;
  std::string path;  ///< Absolute within the container.

  /// "daos://POOL/CONTAINER"
  [[nodiscard]] std::string prefix() const;
};

/// Whether `text` starts with "daos://", in any letter case.
[[nodiscard]] bool is_daos_uri(std::string_view text);

/// Takes apart a text for which is_daos_uri() holds. Throws Error with Exit::usage if it is malformed.
[[nodiscard]] DaosUri parse_daos_uri(std::string_view text);

}  // namespace datastage
