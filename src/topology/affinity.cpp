#include "datastage/topology/affinity.hpp"

#include <sched.h>

#include <array>

#include "datastage/sys/error.hpp"
#include "datastage/topology/hwloc_topology.hpp"

namespace datastage {
namespace {

constexpr int membind_flags = HWLOC_MEMBIND_THREAD | HWLOC_MEMBIND_BYNODESET;

bool has_default_memory_policy(const HwlocTopology& topology) {
  const HwlocBitmap nodes = bitmap_of({});
  hwloc_membind_policy_t policy = HWLOC_MEMBIND_DEFAULT;
  if (hwloc_get_membind(topology.get(), nodes.get(), &policy, membind_flags) != 0) return false;
  return policy == HWLOC_MEMBIND_DEFAULT || policy == HWLOC_MEMBIND_FIRSTTOUCH;
}

}  // namespace

std::size_t usable_cpu_count() {
  constexpr int most_cpus_of_linux = 8192;
  std::array<cpu_set_t, most_cpus_of_linux / CPU_SETSIZE> mask{};
  if (sched_getaffinity(0, sizeof mask, mask.data()) != 0) throw io_error(Exit::usage, "get CPUs of", "self");
  return CPU_COUNT_S(sizeof mask, mask.data());
}

IdSet current_cpus(const HwlocTopology& topology) {
  const HwlocBitmap cpus = bitmap_of({});
  if (hwloc_get_cpubind(topology.get(), cpus.get(), HWLOC_CPUBIND_THREAD) != 0) {
    throw io_error(Exit::usage, "get CPUs of", "self");
  }
  return ids_in(cpus.get());
}

void bind_cpus(const HwlocTopology& topology, const IdSet& cpus) {
  const HwlocBitmap bitmap = bitmap_of(cpus);
  if (hwloc_set_cpubind(topology.get(), bitmap.get(), HWLOC_CPUBIND_THREAD) == 0) return;
  const int code = errno;
  throw io_error(Exit::usage, "bind to CPUs", format_ids(cpus), code);
}

void unbind_cpus(const HwlocTopology& topology) {
  bind_cpus(topology, ids_in(hwloc_topology_get_complete_cpuset(topology.get())));
}

bool bind_memory(const HwlocTopology& topology, const IdSet& numa) {
  // A site's file may name more nodes than this machine has, which hwloc would refuse.
  const IdSet existing = ids_in(hwloc_topology_get_complete_nodeset(topology.get()));
  const HwlocBitmap nodes = bitmap_of(intersection(numa, existing));
  const int flags = membind_flags | HWLOC_MEMBIND_STRICT;
  if (hwloc_set_membind(topology.get(), nodes.get(), HWLOC_MEMBIND_BIND, flags) == 0) return true;
  const int code = errno;
  if (code == EPERM || code == ENOSYS) return false;
  throw io_error(Exit::usage, "bind memory to NUMA nodes", format_ids(numa), code);
}

void prefer_memory(const HwlocTopology& topology, const IdSet& numa) {
  // Over several nodes, the default of allocating where the thread runs is already right.
  if (numa.size() != 1 || !has_default_memory_policy(topology)) return;
  // Without HWLOC_MEMBIND_STRICT, this is only a preference.
  hwloc_set_membind(topology.get(), bitmap_of(numa).get(), HWLOC_MEMBIND_BIND, membind_flags);
}

}  // namespace datastage
