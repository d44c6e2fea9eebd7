# shellcheck shell=bash
# Lets Open MPI 4 and 5 start more ranks than cores on this machine, as any user. MPICH needs nothing.
export OMPI_ALLOW_RUN_AS_ROOT=1
export OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_rmaps_base_oversubscribe=1
export OMPI_MCA_hwloc_base_binding_policy=none
export OMPI_MCA_mpi_yield_when_idle=1
export OMPI_MCA_mtl=^ofi,psm,psm2
export OMPI_MCA_btl=self,vader
export PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
export PRTE_MCA_hwloc_default_binding_policy=none
