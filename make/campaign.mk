# The long forms of the fault campaign and the model test; `make test` plays the first rounds of each.

ROUNDS ?= 500
SEED ?= 0

.PHONY: campaign
campaign: $(bin)/datastage $(BUILD)/tests/libfaults.so ## inject random faults into ROUNDS=500 runs, from SEED=0 on
	DATASTAGE_BUILD=$(BUILD) MPIEXEC='$(MPIEXEC)' python3 -B tests/e2e/campaign.py $(ROUNDS) $(SEED)

STEPS ?= 10000

.PHONY: model
model: $(bin)/datastage $(BUILD)/tests/libfaults.so ## judge STEPS=10000 steps of random histories, from SEED=0 on
	DATASTAGE_BUILD=$(BUILD) MPIEXEC='$(MPIEXEC)' python3 -B tests/e2e/model.py $(STEPS) $(SEED) \
	  $(if $(CACHE),--cache)
