#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "datastage/sys/environment.hpp"
#include "datastage/sys/file.hpp"
#include "datastage/sys/shared_library.hpp"
#include "datastage/sys/text.hpp"
#include "datastage/topology/nic_settings.hpp"

namespace datastage {
namespace {

bool ucx_checks_routes() {
  constexpr const char* route_check = "ucs_netlink_route_exists";
  if (ucx_is_loaded()) return symbol_is_loaded(route_check);
  if (environment("PRTE_LAUNCHED")) return true;  // Open MPI 5 tends to bring a UCX of its own.
  // In a child, because the copy that is found here must not displace the one that MPI loads later.
  const pid_t child = fork();
  if (child == 0) {
    void* library = dlopen("libucs.so.0", RTLD_LAZY);
    _exit(library != nullptr && dlsym(library, route_check) == nullptr ? 0 : 1);
  }
  int status = 1;
  return child < 0 || waitpid(child, &status, 0) != child || status != 0;
}

bool open_mpi_lists_interfaces() {
  std::vector<std::filesystem::path> files{environment("HOME").value_or("") + "/.openmpi/mca-params.conf",
                                           "/etc/openmpi/openmpi-mca-params.conf"};
  if (Dl_info library{}; dladdr(dlsym(RTLD_DEFAULT, "ompi_mpi_init"), &library) != 0) {
    files.push_back(std::filesystem::path{library.dli_fname}.parent_path() /
                    "../etc/openmpi-mca-params.conf");
  }
  for (const auto& path : files) {
    const std::string text = try_read(path).value_or("");
    for (const std::string_view line : split(text, "\n")) {
      if (trimmed(line).starts_with("btl_tcp_if_")) return true;
    }
  }
  return false;
}

/// Whether a list of transports, or of those to leave out after a "^", rules out all that start with `rdma`.
bool rules_out(const char* variable, std::initializer_list<std::string_view> rdma) {
  const std::string list = lower(environment(variable).value_or(""));
  const auto words = split(list, "^\\,; ");
  if (words.empty()) return false;
  if (list.starts_with('^')) return std::ranges::count(words, *rdma.begin()) > 0;
  return std::ranges::none_of(words, [&](std::string_view word) {
    return std::ranges::any_of(rdma, [&](std::string_view start) { return word.starts_with(start); });
  });
}

}  // namespace

CommStack detect_comm_stack(const Rails& rails) {
  const bool tcp_subnets = rails.separate() && !is_rdma(rails.usable().front().fabric);
  return {.cray_mpich = environment("CRAY_MPICH_DIR").has_value(),
          .ucx_checks_routes = !tcp_subnets || ucx_checks_routes(),
          .open_mpi_checks_routes = !symbol_is_loaded("orte_init") && !environment("OMPI_MCA_orte_hnp_uri"),
          .open_mpi_lists_interfaces = open_mpi_lists_interfaces()};
}

bool confined_to_tcp() {
  const std::string provider = lower(environment("FI_PROVIDER").value_or(""));
  const bool ob1 = environment("OMPI_MCA_pml") == "ob1";
  return rules_out("UCX_TLS", {"ib", "rc", "ud", "dc", "srd", "all"}) ||
         (ob1 && rules_out("OMPI_MCA_btl", {"openib", "ofi", "uct"})) ||
         // This says nothing of a library that runs on UCX.
         ((provider.starts_with("tcp") || provider == "sockets") && !ucx_is_loaded());
}

}  // namespace datastage
