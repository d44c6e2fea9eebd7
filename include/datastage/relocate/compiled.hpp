#pragma once

#include <optional>

#include "datastage/relocate/substitution.hpp"

// Python's compiled files. Each holds its module's strings, and either that module's size and mtime or its
// hash.

namespace datastage {

/// A Python module that relocating has changed. It keeps its mtime.
struct ChangedModule {
  std::int64_t mtime_seconds = 0;
  std::string old_text;
  std::string new_text;
};

/// "/a/b.py" for "/a/__pycache__/b.cpython-312.opt-1.pyc". Nothing for other files.
[[nodiscard]] std::optional<std::string> module_of_compiled(std::string_view path);

/// The edits after which a compiled file that was valid for the old module is valid for the new one. One in
/// an unknown format is made invalid instead, so that Python compiles the module again.
[[nodiscard]] Edits relocate_compiled(std::string_view compiled, const ChangedModule& module,
                                      const std::vector<PrefixChange>& changes);

}  // namespace datastage
