# What CI runs beside `make test`: the linters, and the tests under sanitizers and on other MPIs.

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
variants := asan tsan mpich libfabric
asan_settings := SANITIZE=address,undefined UNITY=1 CXXFLAGS='-O0 -g1'
tsan_settings := SANITIZE=thread CXX=clang++ UNITY=1 CXXFLAGS='-O0 -g1'
mpich_settings := MPICXX=mpicxx.mpich
# conda-forge's MPICH has both UCX and libfabric. Its wrapper would call a compiler of conda's.
# The system's libarchive would load a second libxml2 beside that of conda's hwloc.
CONDA_MPICH ?= $(abspath $(BUILD))/conda-mpich
libfabric_settings := MPIEXEC=$(CONDA_MPICH)/bin/mpiexec \
  MPICXX='$(CONDA_MPICH)/bin/mpicxx -cxx=$(CXX) -Wl,-rpath,$(CONDA_MPICH)/lib'
multi_node_tests := any_layout or exact_names or read_error_on_one or damage_in_transit or warm_nodes_feed
asan_tests := $(multi_node_tests) or test_exact or test_links or test_sum or what_tar_gives or damaged_archive \
  or mutated or would_land or warm_nodes_spare or cut_short or (test_unit and not (engine or schedul or walk or comm or deal))
tsan_tests := $(multi_node_tests) or test_sum or verify_names or (test_unit and (pool or thread))
mpich_tests := $(multi_node_tests) or over_tcp or faulty_allgatherv
libfabric_tests := $(multi_node_tests) or test_libfabric or little_else

.PHONY: $(variants:%=build-%) $(variants:%=test-%)
test-asan: ## run a part of the tests under AddressSanitizer and UBSan
test-tsan: ## run the tests of threaded code under ThreadSanitizer, built by clang++
test-mpich: ## run multi-node tests on Debian's MPICH
test-libfabric: ## run multi-node tests on conda-forge's MPICH over libfabric; needs micromamba

# Tests preload libraries of their own. MPI is not instrumented, so its locks cannot be seen.
test-asan: export ASAN_OPTIONS := verify_asan_link_order=0
test-tsan: export TSAN_OPTIONS := ignore_noninstrumented_modules=1
# Simulated nodes share a host, where MPICH would use shared memory and leave libfabric idle.
test-libfabric: export MPIR_CVAR_NOLOCAL := 1
test-libfabric: export MPIR_CVAR_CH4_NETMOD := ofi
test-libfabric: export FI_PROVIDER := tcp

$(variants:%=build-%): build-%:
	@$(MAKE) $(parallel) BUILD=$(BUILD)/$* $($*_settings) test-programs

$(variants:%=test-%): test-%:
	@$(MAKE) $(parallel) BUILD=$(BUILD)/$* $($*_settings) ONLY='$(or $(ONLY),$($*_tests))' test

.PHONY: tsan-runtime
build-tsan test-tsan: tsan-runtime
tsan-runtime:
	@make/setup tsan

build-libfabric test-libfabric: $(CONDA_MPICH)/bin/mpiexec
$(CONDA_MPICH)/bin/mpiexec:
	@command -v micromamba >/dev/null || { echo "install micromamba, or name a conda environment" \
	  "with conda-forge's mpich in CONDA_MPICH" >&2 && exit 1; }
	micromamba create --quiet --yes --prefix $(CONDA_MPICH) --override-channels --channel conda-forge 'mpich>=5' \
	  libarchive

# Starts from the main build's objects, so that only the files that see MPI are compiled again.
.PHONY: share-with-mpich share-with-libfabric
build-mpich test-mpich: share-with-mpich
build-libfabric test-libfabric: share-with-libfabric
share-with-mpich share-with-libfabric: share-with-%: test-programs
	@mkdir -p $(BUILD)/$*
	@cp -au $(BUILD)/obj $(BUILD)/tests $(wildcard $(BUILD)/unity) $(BUILD)/$*
	@rm -f $(BUILD)/$*/obj/src/*/mpi_*.o
