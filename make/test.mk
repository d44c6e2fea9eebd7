# The demo and the tests: doctest for the library, pytest for the programs as users run them.

PYTEST ?= $(notdir $(shell command -v pytest-3 || command -v pytest || echo pytest-3))
MPIEXEC ?= $(subst mpicxx,mpiexec,$(MPICXX))

unit_tests := $(BUILD)/tests/unit-tests
standins := $(patsubst tests/standins/%.cpp,$(BUILD)/tests/lib%.so,$(wildcard tests/standins/*.cpp))

.PHONY: demo test test-programs
test-programs: all $(unit_tests) $(standins)

$(unit_tests): $(call object,tests/unit/main.cpp) $(call objects,unit-tests,$(unit_test_sources)) $(library)
	@mkdir -p $(@D)
	$(CXX) $(link) $^ $(libraries) -o $@

# Libraries that tests preload, or put in place of a vendor's.
$(BUILD)/tests/lib%.so: tests/standins/%.cpp $(BUILD)/obj/flags
	@mkdir -p $(@D) $(BUILD)/obj/tests
	$(CXX) $(compile) -fPIC -shared -MMD -MP -MF $(BUILD)/obj/tests/$*.d $< -ldl -o $@

demo: ## install what is missing, build, and stage a small dataset to simulated nodes
	@$(setup)
	@$(MAKE) $(parallel) all
	@make/demo $(bin)/datastage $(MPIEXEC)

test: ## install what is missing, build, and run the tests; ONLY=expression picks some
	@$(setup) test $(PYTEST)
	@$(MAKE) $(parallel) test-programs
	@DATASTAGE_BUILD=$(BUILD) MPIEXEC='$(MPIEXEC)' PYTHONDONTWRITEBYTECODE=1 \
	  $(PYTEST) -q -rfEs -p no:cacheprovider tests/e2e $(if $(ONLY),-k '$(ONLY)')
