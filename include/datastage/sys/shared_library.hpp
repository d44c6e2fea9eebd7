#pragma once

#include <dlfcn.h>

#include <string>

#include "datastage/sys/handle.hpp"

namespace datastage {

/// Whether a library that the process has loaded exports `name`.
[[nodiscard]] inline bool symbol_is_loaded(const char* name) { return dlsym(RTLD_DEFAULT, name) != nullptr; }

/// Whether the program's MPI links UCX. Others load it as they start.
[[nodiscard]] inline bool ucx_is_loaded() { return symbol_is_loaded("ucs_status_string"); }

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
