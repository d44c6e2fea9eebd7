#include "datastage/launch/advice.hpp"

#include <fmt/core.h>

#include <vector>

#include "datastage/sys/environment.hpp"
#include "datastage/sys/host_groups.hpp"
#include "datastage/sys/table.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

std::string lock_limit_advice(std::uint64_t limit_bytes) {
  return fmt::format("the limit on locked memory (ulimit -l) is {}, and RDMA needs it raised",
                     format_size(limit_bytes));
}

/// Collective over the world. Says each text once, with the hosts that have it.
void warn_once(const Job& job, const std::string& mine) {
  const Cluster& cluster = job.cluster();
  if (!cluster.world.any(!mine.empty())) return;
  HostGroups<std::string> hosts;
  const std::vector<std::string> all = cluster.world.gather(mine);
  for (int rank = 0; rank < std::ssize(all); ++rank) {
    if (!all[rank].empty()) hosts.add(all[rank], cluster.host_of(WorldRank{rank}));
  }
  for (const auto& [text, names] : hosts.groups()) {
    job.inform(fmt::format("datastage: warning: {}: {}", format_hosts(names), text));
  }
}

}  // namespace

std::string advice_on_failed_start(const Binding& binding, const Allowance& allowance) {
  std::vector<std::string> parts;
  if (!binding.settings.empty()) {
    parts.push_back(fmt::format("binding had set {}; if other MPI jobs run here, try --bind off",
                                format_list(binding.settings, " ")));
  }
  if (allowance.lock_limit_bytes) parts.push_back(lock_limit_advice(*allowance.lock_limit_bytes));
  if (parts.empty()) return {};
  return fmt::format("datastage: MPI did not start. On {}, {}", escaped(node_name()),
                     format_list(parts, "; also, "));
}

void warn_of_poor_start(const Job& job, const Binding& binding, const Allowance& allowance,
                        std::uint64_t memory_bytes) {
  warn_once(job, binding.cpu_verdict.warning);
  std::string of_limit;
  if (allowance.lock_limit_bytes && allowance.buffer_bytes < memory_bytes) {
    of_limit = fmt::format("buffers are cut to {}, because {}", format_size(allowance.buffer_bytes),
                           lock_limit_advice(*allowance.lock_limit_bytes));
  }
  warn_once(job, of_limit);
}

}  // namespace datastage
