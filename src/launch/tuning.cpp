#include "datastage/launch/tuning.hpp"

#include "datastage/sys/shared_library.hpp"

namespace datastage {

void offer_mpi_defaults(EnvironmentDefaults& defaults, NicFacts nics) {
  // MPICH's ring would cut each chunk into 32 KiB messages whenever some node has nothing to add.
  defaults.offer("MPIR_CVAR_ALLGATHERV_PIPELINE_MSG_SIZE", "1048576");
  // MPI loads the topology again. hwloc's plugins would wake the GPU drivers, and its PCI scan takes a lock
  // that all ranks of a node queue for.
  defaults.offer("HWLOC_PLUGINS_PATH", "");
  if (nics.chosen) defaults.offer("HWLOC_COMPONENTS", "-x86,-pci,-linux:pci,-linux:io");
  // Each rank would clear 8 MiB of shared memory, though only small messages pass within a node. UCX warns of
  // settings that it does not use.
  if (!environment("UCX_TLS")) defaults.offer("UCX_MM_RX_BUFS_GROW", "64");
  // Open MPI would start all its libraries of collectives for each communicator. libnbc does the work here.
  defaults.offer("OMPI_MCA_coll", "basic,libnbc,self");
  // Loading its vector code takes longer than all our reductions do.
  defaults.offer("OMPI_MCA_op", "^avx");
  // MPI_Finalize would close connections one after another.
  defaults.offer("OMPI_MCA_pml_ucx_num_disconnect", "64");
  if (nics.rdma) return;
  // Pace's shortest messages must go without a rendezvous, whose reply would queue behind the data. But only
  // a rendezvous can be striped over several NICs.
  const bool one_nic = environment("UCX_NET_DEVICES").value_or("").find(',') == std::string::npos;
  if (nics.chosen && one_nic) defaults.offer("UCX_RNDV_THRESH", "192K");
  // These would open every RDMA device for nothing. UCX reads the list as it is loaded.
  if (nics.chosen && one_nic && !ucx_is_loaded()) defaults.offer("UCX_MODULES", "^ib,rdmacm");
  // UCX sends 8 KiB at a time, though it is ready to receive 64 KiB.
  const bool uses_tcp = environment("UCX_TLS").value_or("tcp").find("tcp") != std::string::npos;
  if (uses_tcp && !environment("UCX_TCP_RX_SEG_SIZE")) defaults.offer("UCX_TCP_TX_SEG_SIZE", "64K");
}

}  // namespace datastage
