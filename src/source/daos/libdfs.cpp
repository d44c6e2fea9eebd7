#include "datastage/source/daos/libdfs.hpp"

#include <fmt/core.h>

#include <system_error>

#include "datastage/sys/activity.hpp"
#include "datastage/sys/environment.hpp"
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

std::string advice_on_daos_start(int daos_code) {
  if (daos_code == daos_no_agent) {
    return fmt::format(". No daos_agent listens in {}; start it, or set DAOS_AGENT_DRPC_DIR",
                       environment("DAOS_AGENT_DRPC_DIR").value_or("/var/run/daos_agent"));
  }
  if (daos_code == daos_unreachable || daos_code == daos_timed_out) {
    return ". The agent runs, but the DAOS servers do not answer";
  }
  if (daos_code == daos_transport_error || daos_code == daos_transport_fatal) {
    return ". It cannot open the NIC that the agent chose; see whether an FI_ or UCX_ variable hides it";
  }
  return ". Set DD_STDERR=ERR to see the client's log";
}

}  // namespace

Libdfs::Libdfs() : library_{load_libdfs()} {
  // Without a file, DAOS logs to standard output, and it logs errors even in runs that succeed.
  EnvironmentDefaults defaults;
  defaults.offer("D_LOG_FILE", "/dev/null");

  // dfs_init() would start the client too, but it reduces most causes of failure to EIO.
  const Activity activity{"start the DAOS client in", "libdfs.so", {}, Exit::source};
  if (const int code = daos_init(); code != 0) {
    throw Error{Exit::source, fmt::format("cannot start the DAOS client: {}{}", describe(code),
                                          advice_on_daos_start(code))};
  }
  const int code = dfs_init();
  daos_fini();  // The client runs until each start has been undone.
  if (code != 0) {
    throw Error{Exit::source, "cannot start the DAOS client: " + std::generic_category().message(code), code};
  }
}

Libdfs::~Libdfs() {
  const Activity activity{"stop the DAOS client in", "libdfs.so", {}, Exit::source};
  dfs_fini();
}

std::string Libdfs::describe(int daos_code) const {
  return fmt::format("{} ({})", d_errdesc(daos_code), d_errstr(daos_code));
}

}  // namespace datastage
