#pragma once

#include <dlfcn.h>

#include <optional>
#include <string>
#include <utility>

#include "datastage/sys/handle.hpp"

namespace datastage {

/// Major and minor.
using UcxVersion = std::pair<unsigned, unsigned>;

/// Empty unless the program's MPI links UCX. Some MPIs load it only as they start.
[[nodiscard]] std::optional<UcxVersion> loaded_ucx_version();
[[nodiscard]] inline bool ucx_is_loaded() { return loaded_ucx_version().has_value(); }

/// A library loaded at run time, so that the program starts on nodes that lack it.
/// A missing library or symbol throws Error with Exit::usage.
class SharedLibrary {
 public:
  explicit SharedLibrary(std::string soname);

  template <typename Function>
  [[nodiscard]] Function* symbol(const char* name) const {
    return reinterpret_cast<Function*>(address_of(name));
  }

 private:
  [[nodiscard]] void* address_of(const char* name) const;

  std::string soname_;
  Handle<void, dlclose> handle_;
};

}  // namespace datastage
