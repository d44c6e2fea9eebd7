# `make` builds the programs into build/bin. `make help` lists the other targets.

VERSION := 0.1.0
BUILD ?= build
MPICXX ?= mpicxx
CXXFLAGS ?= -O2

sanitize := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
preprocess := -Iinclude -DDATASTAGE_VERSION='"$(VERSION)"' -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX $(CPPFLAGS)
compile := -std=c++20 -pthread -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion \
  -Wno-missing-field-initializers $(if $(WERROR),-Werror) $(sanitize) $(preprocess) $(CXXFLAGS)
link := -pthread -Wl,--as-needed $(sanitize) $(LDFLAGS)
libraries := -lboost_program_options -lfmt -lxxhash -lcrypto -lhwloc -libverbs -ldl $(LDLIBS)

# Only files named mpi_*.cpp see MPI, so another MPICXX rebuilds just those.
modules := $(filter-out src/programs/%,$(wildcard src/*/*.cpp src/*/*/*.cpp))
mpi_sources := $(wildcard src/*/mpi_*.cpp)
object = $(patsubst %.cpp,$(BUILD)/obj/%.o,$(1))
library := $(BUILD)/lib/libdatastage.a
bin := $(BUILD)/bin

programs := $(patsubst src/programs/%.cpp,$(bin)/%,$(wildcard src/programs/*.cpp))
programs += $(if $(wildcard bindpcie/*.cpp),$(bin)/bindpcie)

.PHONY: all clean help FORCE
.SECONDARY:
.DELETE_ON_ERROR:

all: $(programs) ## build the programs; MPICXX=... picks the MPI

clean: ## remove the build folder
	rm -rf $(BUILD)

help: ## list the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' $(filter-out %.d,$(MAKEFILE_LIST)) | expand -t 14

# $(call remember,TEXT) rewrites the target only when TEXT has changed.
remember = @mkdir -p $(@D); echo '$(subst ',,$(1))' | cmp -s - $@ || echo '$(subst ',,$(1))' >$@
$(BUILD)/obj/flags: FORCE
	$(call remember,$(CXX) $(compile) $(link))
$(BUILD)/obj/mpi: FORCE
	$(call remember,$(MPICXX))
$(BUILD)/obj/modules: FORCE
	$(call remember,$(modules))

$(call object,$(mpi_sources)): compiler = $(MPICXX)
$(call object,$(mpi_sources)): $(BUILD)/obj/mpi
$(BUILD)/obj/%.o: %.cpp $(BUILD)/obj/flags
	@mkdir -p $(@D)
	$(or $(compiler),$(CXX)) $(compile) -MMD -MP -c $< -o $@

$(library): $(call object,$(filter-out $(mpi_sources),$(modules))) $(BUILD)/obj/modules
	@mkdir -p $(@D)
	@rm -f $@
	$(AR) rcs $@ $(filter %.o,$^)

$(bin)/datastage: $(call object,src/programs/datastage.cpp $(mpi_sources)) $(library)
	@mkdir -p $(@D)
	$(MPICXX) $(link) $^ $(libraries) -o $@

$(bin)/bindpcie: $(call object,$(wildcard bindpcie/*.cpp)) $(library)
	@mkdir -p $(@D)
	$(CXX) $(link) $^ $(libraries) -o $@

$(bin)/datastage-%: $(call object,src/programs/datastage-%.cpp) $(library)
	@mkdir -p $(@D)
	$(CXX) $(link) $^ $(libraries) -o $@

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
include $(sort $(wildcard make/*.mk))
