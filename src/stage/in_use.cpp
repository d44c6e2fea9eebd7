#include "datastage/stage/in_use.hpp"

#include <fmt/core.h>

namespace datastage {

bool replaces_entries(const Store& store, const Leftovers& leftovers) {
  for (std::uint32_t index = 0; index < store.entries().owned(); ++index) {
    if (store.states.is_rebuilt(index) && store.found[index].kind != Kind::special) return true;
  }
  return std::ranges::any_of(leftovers.all(), [](const Leftover& leftover) {
    return leftover.fate == Fate::remove && leftover.row.kind != Kind::directory;
  });
}

void refuse_if_in_use(Job& job, Cache& cache, const Store& store, bool replaces) {
  const std::vector<std::string> users = cache.find_other_users(job.cluster().node_comm->any(replaces));
  if (!job.cluster().world.any(!users.empty())) return;
  job.step([&] {
    if (users.empty()) return;
    throw Error{Exit::usage,
                fmt::format("cannot replace the content of {}, which is in use by {}; stage to another "
                            "DEST, or wait until that has ended",
                            store.shown(""), format_users(users))};
  });
}

}  // namespace datastage
