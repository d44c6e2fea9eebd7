#pragma once

#include <optional>
#include <string>

#include "datastage/topology/machine.hpp"

namespace datastage {

/// One local rank's entries in the bash arrays of a site's FILE.sh.
struct SiteEntries {
  std::optional<IdSet> cpu_cores;  ///< bind_cpu_cores
  std::optional<IdSet> cpu_nodes;  ///< bind_cpu_nodes
  std::optional<IdSet> mem;        ///< bind_mem
};

/// Has bash source the file, since such files compute their arrays. Throws Error.
[[nodiscard]] SiteEntries read_site_file(const std::string& path, int rank, const Machine& machine);

}  // namespace datastage
