#include "datastage/cluster/tuning.hpp"

#include <cstdlib>

namespace datastage {

MpiDefaults::MpiDefaults(bool nics_chosen) {
  // MPICH's ring would cut each parcel into 32 KiB messages whenever some node has nothing to add.
  offer("MPIR_CVAR_ALLGATHERV_PIPELINE_MSG_SIZE", "1048576");
  // MPI loads the topology again. hwloc's plugins would wake the GPU drivers, and its PCI scan takes a lock
  // that all ranks of a node queue for.
  offer("HWLOC_PLUGINS_PATH", "");
  if (nics_chosen) offer("HWLOC_COMPONENTS", "-x86,-pci,-linux:pci,-linux:io");
}

// NCCL's network plugins use hwloc too, and need all of it.
MpiDefaults::~MpiDefaults() {
  for (const char* name : set_) unsetenv(name);
}

void MpiDefaults::offer(const char* name, const char* value) {
  if (std::getenv(name) != nullptr) return;
  setenv(name, value, 0);
  set_.push_back(name);
}

}  // namespace datastage
