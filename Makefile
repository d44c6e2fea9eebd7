# `make` builds the programs into build/bin. `make help` lists the other targets.

VERSION := 0.1.0
BUILD ?= build
MPICXX ?= mpicxx
CXXFLAGS ?= -O2

# A compiler that the user names serves the MPI wrappers too.
ifneq ($(origin CXX),default)
export OMPI_CXX ?= $(CXX)
export MPICH_CXX ?= $(CXX)
endif

sanitize := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
# From fmt 12.2 on, <fmt/core.h> declares fmt::format only on request.
preprocess := -Iinclude -DDATASTAGE_VERSION='"$(VERSION)"' -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX \
  -DFMT_DEPRECATED_HEAVY_CORE $(CPPFLAGS)
compile := -std=c++20 -pthread -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion \
  -Wno-missing-field-initializers $(if $(WERROR),-Werror) $(sanitize) $(preprocess) $(CXXFLAGS)
link := -pthread -Wl,--as-needed $(sanitize) $(LDFLAGS)
libraries := -larchive -lisal -lboost_program_options -lfmt -lxxhash -lcrypto -lhwloc -libverbs -ldl $(LDLIBS)

# Only files named mpi_*.cpp see MPI, so another MPICXX rebuilds just those.
mpi_sources := $(wildcard src/*/mpi_*.cpp)
library_sources := $(filter-out src/programs/% $(mpi_sources),$(wildcard src/*/*.cpp src/*/*/*.cpp))
bindpcie_sources := $(wildcard bindpcie/*.cpp)
unit_test_sources := $(wildcard tests/unit/*_test.cpp)
object = $(patsubst %.cpp,$(BUILD)/obj/%.o,$(1))
# $(call objects,GROUP,SOURCES): UNITY=1 compiles a group as one unit, which is quicker from scratch.
objects = $(if $(UNITY),$(BUILD)/obj/$(1).o,$(call object,$(2)))
library := $(BUILD)/lib/libdatastage.a
bin := $(BUILD)/bin

programs := $(patsubst src/programs/%.cpp,$(bin)/%,$(wildcard src/programs/*.cpp))
programs += $(bin)/bindpcie

# For the targets that set up the machine and then build on all its cores, unless -j says otherwise.
setup = CXX='$(CXX)' CPPFLAGS='$(CPPFLAGS)' CXXFLAGS='$(CXXFLAGS)' make/setup $(CXX) $(MPICXX) build
parallel = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell OMP_THREAD_LIMIT=16 nproc))

.PHONY: all clean help FORCE
.SECONDARY:
.DELETE_ON_ERROR:
ifndef V
.SILENT:
endif

all: $(programs) ## build the programs; MPICXX=... picks the MPI

clean: ## remove the build folder
	rm -rf $(BUILD)

help: ## list the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' $(filter-out %.d,$(MAKEFILE_LIST)) | expand -t 14

# $(call remember,WORDS[,FORMAT]) prints each word to the target, but only when that changes it.
print = printf '$(or $(2),%s)\n' $(foreach word,$(subst ',,$(1)),'$(word)')
remember = @mkdir -p $(@D); $(print) | cmp -s - $@ || $(print) >$@
include_line := \#include "%s"
$(BUILD)/obj/flags: FORCE
	$(call remember,$(CXX) $(compile) $(link))
$(BUILD)/obj/mpi: FORCE
	$(call remember,$(MPICXX))
$(BUILD)/obj/modules: FORCE
	$(call remember,$(UNITY) $(library_sources))
$(BUILD)/unity/library.cpp: FORCE
	$(call remember,$(library_sources),$(include_line))
$(BUILD)/unity/bindpcie.cpp: FORCE
	$(call remember,$(bindpcie_sources),$(include_line))
$(BUILD)/unity/unit-tests.cpp: FORCE
	$(call remember,$(unit_test_sources),$(include_line))

$(call object,$(mpi_sources)): compiler = $(MPICXX)
$(call object,$(mpi_sources)): $(BUILD)/obj/mpi
$(BUILD)/obj/%.o: %.cpp $(BUILD)/obj/flags
	@mkdir -p $(@D)
	@echo compiling $@
	$(or $(compiler),$(CXX)) $(compile) -MMD -MP -c $< -o $@

$(BUILD)/obj/%.o: $(BUILD)/unity/%.cpp $(BUILD)/obj/flags
	@echo compiling $@
	$(CXX) -iquote . $(compile) -MMD -MP -c $< -o $@

$(library): $(call objects,library,$(library_sources)) $(BUILD)/obj/modules
	@mkdir -p $(@D)
	@rm -f $@
	$(AR) rcs $@ $(filter %.o,$^)

$(bin)/datastage: $(call object,src/programs/datastage.cpp $(mpi_sources)) $(library)
	@mkdir -p $(@D)
	$(MPICXX) $(link) $^ $(libraries) -o $@

$(bin)/bindpcie: $(call objects,bindpcie,$(bindpcie_sources)) $(library)
	@mkdir -p $(@D)
	$(CXX) $(link) $^ $(libraries) -o $@

$(bin)/datastage-%: $(call object,src/programs/datastage-%.cpp) $(library)
	@mkdir -p $(@D)
	$(CXX) $(link) $^ $(libraries) -o $@

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
include $(sort $(wildcard make/*.mk))
