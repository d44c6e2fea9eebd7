# The figures of docs/performance.md. They need root, for the testbed's namespaces.

benchmarks := $(BUILD)/tests/schedule-bench $(BUILD)/tests/control-bench
$(BUILD)/tests/%-bench: $(call object,tests/bench/%_bench.cpp) $(library)
	@mkdir -p $(@D)
	$(CXX) $(link) $^ $(libraries) -o $@

.PHONY: bench
bench: all $(benchmarks) ## measure speed and memory, as root; ONLY="race width" picks parts, SEED=n the data
	PYTHONDONTWRITEBYTECODE=1 python3 tests/bench/bench.py --build $(BUILD) --seed $(or $(SEED),1) \
	  $(if $(PEERS),--peers $(PEERS)) $(if $(TREE),--tree $(TREE)) $(if $(MPICH_BUILD),--mpich-build $(MPICH_BUILD)) $(ONLY)
