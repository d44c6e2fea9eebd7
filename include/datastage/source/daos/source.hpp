#pragma once

#include <memory>
#include <optional>
#include <string>

#include "datastage/source/daos/uri.hpp"
#include "datastage/source/source.hpp"

namespace datastage {

/// Connects to the container that `uri` names, or shares the connection of the source that issued `ticket`.
/// A source must outlive the files that it opens, and every use of the sources that share its connection:
/// destroying it closes the connection on the servers.
[[nodiscard]] std::unique_ptr<Source> daos_source(const DaosUri& uri,
                                                  const std::optional<std::string>& ticket);

}  // namespace datastage
