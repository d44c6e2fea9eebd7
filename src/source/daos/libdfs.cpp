#include "datastage/source/daos/libdfs.hpp"

#include <fmt/core.h>

#include <system_error>

#include "datastage/sys/error.hpp"

namespace datastage {
namespace {

SharedLibrary load_libdfs() {
  try {
    return SharedLibrary{"libdfs.so"};  // DAOS installs no versioned name.
  } catch (const Error& error) {
    throw Error{error.status(), fmt::format("a daos:// source needs the DAOS client library: {}. Add its "
                                            "folder to LD_LIBRARY_PATH, or give the path of a dfuse mount",
                                            error.what())};
  }
}

}  // namespace

Libdfs::Libdfs() : library_{load_libdfs()} {
  if (const int code = init(); code != 0) {
    const std::string cause = std::generic_category().message(code);
    throw Error{Exit::source, fmt::format("cannot start the DAOS client: {}. Is daos_agent running?", cause),
                code};
  }
}

}  // namespace datastage
