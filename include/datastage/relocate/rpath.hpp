#pragma once

#include "datastage/relocate/substitution.hpp"

namespace datastage {

/// Changes the prefixes in the RPATH or RUNPATH of a 64-bit ELF file that will lie in `directory`. Other
/// content gets no edits. A linker leaves no room there, so each prefix keeps its length: a shorter one is
/// padded with slashes, and a longer one is written relative to $ORIGIN.
[[nodiscard]] Substituted relocate_rpath(const Content& content, std::string_view directory,
                                         const std::vector<PrefixChange>& changes);

}  // namespace datastage
