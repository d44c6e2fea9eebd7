#include "datastage/cluster/tuning.hpp"

#include <cstdlib>

#include "datastage/sys/shared_library.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {

MpiDefaults::MpiDefaults(NicFacts nics) {
  // MPICH's ring would cut each parcel into 32 KiB messages whenever some node has nothing to add.
  offer("MPIR_CVAR_ALLGATHERV_PIPELINE_MSG_SIZE", "1048576");
  // MPI loads the topology again. hwloc's plugins would wake the GPU drivers, and its PCI scan takes a lock
  // that all ranks of a node queue for.
  offer("HWLOC_PLUGINS_PATH", "");
  if (nics.chosen) offer("HWLOC_COMPONENTS", "-x86,-pci,-linux:pci,-linux:io");
  // Each rank would clear 8 MiB of shared memory, though only small messages pass within a node. UCX warns of
  // settings that it does not use.
  if (!environment("UCX_TLS")) offer("UCX_MM_RX_BUFS_GROW", "64");
  // Open MPI would start every library of collectives for every communicator. libnbc has the non-blocking
  // ones.
  offer("OMPI_MCA_coll", "basic,libnbc,self");
  // MPI_Finalize would close connections one after another.
  offer("OMPI_MCA_pml_ucx_num_disconnect", "64");
  if (nics.rdma) return;
  // Pace's shortest messages must go without a rendezvous, whose reply would queue behind the data. But only
  // a rendezvous can be striped over several NICs.
  const bool one_nic = environment("UCX_NET_DEVICES").value_or("").find(',') == std::string::npos;
  if (nics.chosen && one_nic) offer("UCX_RNDV_THRESH", "192K");
  // These would open every RDMA device for nothing. UCX reads the list as it is loaded.
  if (nics.chosen && one_nic && !ucx_is_loaded()) offer("UCX_MODULES", "^ib,rdmacm");
  // UCX sends 8 KiB at a time, though it is ready to receive 64 KiB.
  const bool uses_tcp = environment("UCX_TLS").value_or("tcp").find("tcp") != std::string::npos;
  if (uses_tcp && !environment("UCX_TCP_RX_SEG_SIZE")) offer("UCX_TCP_TX_SEG_SIZE", "64K");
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
