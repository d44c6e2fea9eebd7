#pragma once

#include "datastage/cache/cache.hpp"
#include "datastage/stage/leftovers.hpp"

namespace datastage {

/// Whether this lane is known to replace or remove an entry of the published tree. Adding one disturbs
/// nobody.
[[nodiscard]] bool replaces_entries(const Store& store, const Leftovers& leftovers);

/// Collective over the world. Ends the job if another job holds the copy on a node where some lane
/// `replaces`.
void refuse_if_in_use(Job& job, Cache& cache, const Store& store, bool replaces);

}  // namespace datastage
