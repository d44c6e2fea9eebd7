# Real libibverbs and UCX verbs on Soft-RoCE, in an emulated machine with two NUMA nodes. It takes minutes.

.PHONY: test-rdma
test-rdma: all ## stage and check the binding over Soft-RoCE in QEMU; needs Open MPI
	tests/testbed/rdma-guest tests/testbed/rdma-check $(bin)
