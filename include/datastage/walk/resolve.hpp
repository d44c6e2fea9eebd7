#pragma once

#include <optional>
#include <string>

#include "datastage/source/source.hpp"

namespace datastage {

struct Resolved {
  std::string path;              ///< Absolute and free of links, as far as it exists.
  std::optional<Status> status;  ///< Nothing if it dangles.
  int links_crossed = 0;
  bool through_file = false;  ///< It dangles because one of its components is not a directory.
  bool stops_midway = false;  ///< It dangles before a "." or "..", so `path` may well exist.
};

/// Follows `text` from the link-free `directory` as the kernel would. A cycle throws Error and is named.
[[nodiscard]] Resolved resolve(Source& source, std::string_view directory, std::string_view text);

}  // namespace datastage
