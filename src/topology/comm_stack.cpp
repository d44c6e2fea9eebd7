#include "datastage/topology/comm_stack.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>

#include "datastage/sys/environment.hpp"
#include "datastage/sys/file.hpp"
#include "datastage/sys/shared_library.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// The configuration files of the user, the system, and the installation that this program is linked with.
std::vector<std::filesystem::path> open_mpi_parameter_files() {
  std::vector<std::filesystem::path> files{environment("HOME").value_or("") + "/.openmpi/mca-params.conf",
                                           "/etc/openmpi/openmpi-mca-params.conf"};
  // Profilers replace MPI_Init, but PMPI_Init is always the library's own.
  Dl_info library{};
  if (dladdr(dlsym(RTLD_DEFAULT, "PMPI_Init"), &library) != 0) {
    const auto directory = std::filesystem::path{library.dli_fname}.parent_path();
    files.push_back(directory / "../etc/openmpi-mca-params.conf");
  }
  return files;
}

bool open_mpi_lists_interfaces() {
  for (const auto& path : open_mpi_parameter_files()) {
    const std::string text = try_read(path).value_or("");
    for (const std::string_view line : split(text, "\n")) {
      if (trimmed(line).starts_with("btl_tcp_if_")) return true;
    }
  }
  return false;
}

/// A kind of transport, as lists such as UCX_TLS name it.
struct TransportNames {
  std::vector<std::string_view> whole;     ///< Each of these stands for the whole kind.
  std::vector<std::string_view> prefixes;  ///< A word that starts with one of these includes some of it.
};

/// `variable` lists the transports to use or, after a "^", those to leave out.
bool rules_out(const char* variable, const TransportNames& kind) {
  const std::string list = lower(environment(variable).value_or(""));
  const auto words = split(list, "^\\,; ");
  if (words.empty()) return false;
  if (list.starts_with('^')) return std::ranges::find_first_of(words, kind.whole) != words.end();
  for (const std::string_view word : words) {
    for (const std::string_view prefix : kind.prefixes) {
      if (word.starts_with(prefix)) return false;
    }
  }
  return true;
}

/// Then the ranks of one node reach each other through their NICs.
bool ucx_lacks_shared_memory() {
  return rules_out("UCX_TLS", {.whole = {"sm", "shm", "mm"},
                               .prefixes = {"sm", "shm", "mm", "posix", "sysv", "xpmem", "all"}});
}

}  // namespace

CommStack detect_comm_stack(PeerScope peers) {
  constexpr UcxVersion first_to_check_routes{1, 20};
  return {.cray_mpich = environment("CRAY_MPICH_DIR").has_value(),
          .ucx_crosses_rails = peers == PeerScope::all || ucx_lacks_shared_memory(),
          .ucx_checks_routes = loaded_ucx_version() >= first_to_check_routes,
          .open_mpi_lists_interfaces = open_mpi_lists_interfaces()};
}

bool open_mpi_uses_ob1() { return environment("OMPI_MCA_pml") == "ob1"; }

bool confined_to_tcp() {
  const TransportNames ucx_rdma{.whole = {"ib"}, .prefixes = {"ib", "rc", "ud", "dc", "srd", "all"}};
  if (rules_out("UCX_TLS", ucx_rdma)) return true;

  const TransportNames open_mpi_rdma{.whole = {"openib"}, .prefixes = {"openib", "ofi", "uct"}};
  if (open_mpi_uses_ob1() && rules_out("OMPI_MCA_btl", open_mpi_rdma)) return true;

  // libfabric's provider says nothing of an MPI that runs on UCX.
  if (ucx_is_loaded()) return false;
  const std::string provider = lower(environment("FI_PROVIDER").value_or(""));
  return provider.starts_with("tcp") || provider == "sockets";
}

}  // namespace datastage
