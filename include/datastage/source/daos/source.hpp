#pragma once

#include <memory>
#include <string>

#include "datastage/source/daos/uri.hpp"
#include "datastage/source/source.hpp"

namespace datastage {

/// Connects to the container that `uri` names. The source must outlive the files that it opens, and every
/// use of the sources that joined it: destroying it closes the connection on the servers.
[[nodiscard]] std::unique_ptr<Source> connect_daos(const DaosUri& uri);

/// Shares the connection of the source that issued `ticket`.
[[nodiscard]] std::unique_ptr<Source> join_daos(const DaosUri& uri, const std::string& ticket);

}  // namespace datastage
