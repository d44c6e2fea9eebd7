# The long form of the fault campaign; `make test` plays its first rounds.

ROUNDS ?= 500
SEED ?= 0

.PHONY: campaign
campaign: $(bin)/datastage $(BUILD)/tests/libfaults.so ## inject random faults into ROUNDS=500 runs, from SEED=0 on
	DATASTAGE_BUILD=$(BUILD) MPIEXEC='$(MPIEXEC)' python3 -B tests/e2e/campaign.py $(ROUNDS) $(SEED)
