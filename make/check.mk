# What CI runs beside `make test`: the linters, and the tests under sanitizers and on the other MPI.

.PHONY: lint lint-text
lint: ## run clang-format, clang-tidy, shellcheck, flake8 and mypy
	@$(setup) test lint
	@$(MAKE) $(parallel) lint-text $(tidy_units:%=tidy/%)

tracked = $(wildcard $(shell git ls-files $(1)))
scripts = $(shell git grep -l -E '^\#!.*\<$(1)$$' -- ':!*.md' ':!*.py' ':!*.cpp')
python_files = $(call tracked,'*.py') $(call scripts,python3)

lint-text:
	clang-format-14 --dry-run --Werror $(call tracked,'*.cpp' '*.hpp')
	shellcheck -x $(sort $(call tracked,'*.sh') $(call scripts,(ba)?sh))
	flake8 $(python_files)
	for file in $(filter-out tests/e2e/%,$(python_files)); do \
	  mypy --disallow-untyped-defs --ignore-missing-imports --cache-dir $(BUILD)/mypy $$file || exit; done

# clang-tidy spends most of its time in the standard headers, so it is given whole groups of files.
tidy_units = $(BUILD)/unity/library.cpp $(BUILD)/unity/unit-tests.cpp $(BUILD)/unity/bindpcie.cpp \
  $(filter-out $(library_sources) $(unit_test_sources) $(bindpcie_sources),$(call tracked,'*.cpp'))
tidy/%: %
	clang-tidy-14 --quiet --config-file=.clang-tidy $< -- -std=c++20 -iquote . $(preprocess) \
	  $(filter -I%,$(shell $(MPICXX) -show)) -I/usr/include/fuse3

# Each variant has a folder of its own in $(BUILD), which `make build-NAME` fills without running anything.
variants := asan tsan mpich
asan_settings := SANITIZE=address,undefined UNITY=1 CXXFLAGS='-O0 -g1'
tsan_settings := SANITIZE=thread CXX=clang++ UNITY=1 CXXFLAGS='-O0 -g1'
mpich_settings := MPICXX=mpicxx.mpich
multi_node_tests := any_layout or exact_names or read_error_on_one or damage_in_transit or warm_nodes_feed
asan_tests := not (test_slurm or test_install or test_operands or test_campaign or test_model or test_real_file_systems or test_nccl_abi)
tsan_tests := $(multi_node_tests) or test_sum or verify_names or (test_unit and (pool or thread))
mpich_tests := $(multi_node_tests) or over_tcp or faulty_allgatherv

.PHONY: $(variants:%=build-%) $(variants:%=test-%)
test-asan: ## run the tests under AddressSanitizer and UBSan
test-tsan: ## run the tests of threaded code under ThreadSanitizer, built by clang++
test-mpich: ## run multi-node tests on Debian's MPICH

# Tests preload libraries of their own. MPI is not instrumented, so its locks cannot be seen.
test-asan: export ASAN_OPTIONS := verify_asan_link_order=0
test-tsan: export TSAN_OPTIONS := ignore_noninstrumented_modules=1

$(variants:%=build-%): build-%:
	@$(MAKE) $(parallel) BUILD=$(BUILD)/$* $($*_settings) test-programs

$(variants:%=test-%): test-%:
	@$(MAKE) $(parallel) BUILD=$(BUILD)/$* $($*_settings) ONLY='$(or $(ONLY),$($*_tests))' test

.PHONY: tsan-runtime
build-tsan test-tsan: tsan-runtime
tsan-runtime:
	@make/setup tsan

# Starts from the main build's objects, so that only the files that see MPI are compiled again.
.PHONY: share-objects
build-mpich test-mpich: share-objects
share-objects: test-programs
	@mkdir -p $(BUILD)/mpich
	@cp -au $(BUILD)/obj $(BUILD)/tests $(BUILD)/mpich
	@rm -f $(BUILD)/mpich/obj/src/*/mpi_*.o
