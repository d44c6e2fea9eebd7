#include "datastage/topology/affinity.hpp"

#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "datastage/sys/error.hpp"

namespace datastage {
namespace {

/// The kernel's form of an IdSet, wide enough for the largest machine that Linux supports.
class IdMask {
 public:
  static constexpr int bits = 8192;

  explicit IdMask(const IdSet& ids = {}) {
    for (const int id : ids) CPU_SET_S(id, sizeof words_, get());
  }
  [[nodiscard]] cpu_set_t* get() { return words_.data(); }
  [[nodiscard]] IdSet ids() const {
    IdSet set;
    for (int id = 0; id < bits; ++id) {
      if (CPU_ISSET_S(id, sizeof words_, words_.data())) set.insert(id);
    }
    return set;
  }

 private:
  std::array<cpu_set_t, bits / CPU_SETSIZE> words_{};
};

}  // namespace

IdSet current_cpus() {
  IdMask mask;
  if (sched_getaffinity(0, sizeof mask, mask.get()) != 0) throw io_error(Exit::usage, "get CPUs of", "self");
  return mask.ids();
}

void bind_cpus(const IdSet& cpus) {
  IdMask mask{cpus};
  if (sched_setaffinity(0, sizeof mask, mask.get()) != 0) {
    throw io_error(Exit::usage, "bind to CPUs", format_ids(cpus));
  }
}

void unbind_cpus() {
  IdSet all;
  for (int id = 0; id < IdMask::bits; ++id) all.insert(id);
  bind_cpus(all);
}

bool bind_memory(const IdSet& numa, MemoryPolicy policy) {
  int mode = MPOL_DEFAULT;
  if (syscall(SYS_get_mempolicy, &mode, nullptr, 0, nullptr, 0) != 0) return false;
  // Over several nodes, the default of allocating where the thread runs is already right.
  if (policy == MemoryPolicy::prefer && (mode != MPOL_DEFAULT || numa.size() != 1)) return false;
  IdMask mask{numa};
  mode = policy == MemoryPolicy::strict ? MPOL_BIND : MPOL_PREFERRED;
  if (syscall(SYS_set_mempolicy, mode, mask.get(), IdMask::bits) == 0) return true;
  if (errno == EPERM || policy == MemoryPolicy::prefer) return false;
  throw io_error(Exit::usage, "bind memory to NUMA nodes", format_ids(numa));
}

}  // namespace datastage
