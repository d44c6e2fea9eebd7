# The tests: doctest for the library, pytest for the programs as users run them.

unit_tests := $(BUILD)/tests/unit-tests
standins := $(patsubst tests/standins/%.cpp,$(BUILD)/tests/lib%.so,$(wildcard tests/standins/*.cpp))

.PHONY: test-programs
test-programs: all $(unit_tests) $(standins)

$(unit_tests): $(call object,$(wildcard tests/unit/*.cpp)) $(library)
	@mkdir -p $(@D)
	$(CXX) $(link) $^ $(libraries) -o $@

# Libraries that tests preload, or put in place of a vendor's.
$(BUILD)/tests/lib%.so: tests/standins/%.cpp $(BUILD)/obj/flags
	@mkdir -p $(@D) $(BUILD)/obj/tests
	$(CXX) $(compile) -fPIC -shared -MMD -MP -MF $(BUILD)/obj/tests/$*.d $< -ldl -o $@

PYTEST ?= pytest-3
MPIEXEC ?= $(subst mpicxx,mpiexec,$(MPICXX))

.PHONY: test
test: ## run the tests; ONLY=expression picks some
	@$(MAKE) --no-print-directory test-programs
	@DATASTAGE_BUILD=$(BUILD) MPIEXEC='$(MPIEXEC)' PYTHONDONTWRITEBYTECODE=1 \
	  $(PYTEST) -q -p no:cacheprovider tests/e2e $(if $(ONLY),-k '$(ONLY)')
