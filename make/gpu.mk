# Checks that need a GPU, which `make test` does not assume.

.PHONY: test-gpu
test-gpu: ## run the NCCL backend on this machine's GPU, with two communicators and an abort; fails without one
	@DATASTAGE_REAL_GPU=1 $(MAKE) --no-print-directory test ONLY=real_gpu
