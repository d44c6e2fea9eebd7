#include "datastage/sys/shared_library.hpp"

#include <fmt/core.h>

#include "datastage/sys/error.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {

std::optional<UcxVersion> loaded_ucx_version() {
  using GetVersion = void(unsigned* major, unsigned* minor, unsigned* release);
  auto* const get_version = reinterpret_cast<GetVersion*>(dlsym(RTLD_DEFAULT, "ucp_get_version"));
  if (get_version == nullptr) return std::nullopt;
  UcxVersion version;
  unsigned release = 0;
  get_version(&version.first, &version.second, &release);
  return version;
}

// RTLD_NODELETE: vendor libraries start threads that outlive their last call.
SharedLibrary::SharedLibrary(std::string soname)
    : soname_{std::move(soname)}, handle_{dlopen(soname_.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE)} {
  if (!handle_) throw Error{Exit::usage, fmt::format("cannot load {}", escaped(dlerror()))};
}

void* SharedLibrary::address_of(const char* name) const {
  void* address = dlsym(handle_.get(), name);
  if (address == nullptr) throw Error{Exit::usage, fmt::format("{} is too old: it lacks {}", soname_, name)};
  return address;
}

}  // namespace datastage
