#include "datastage/topology/comm_stack.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>

#include "datastage/sys/environment.hpp"
#include "datastage/sys/shared_library.hpp"
#include "datastage/sys/text.hpp"
#include "datastage/topology/library_settings.hpp"

namespace datastage {
namespace {

/// A kind of transport, as lists such as UCX_TLS name it.
struct TransportNames {
  std::vector<std::string_view> whole;     ///< Each of these stands for the whole kind.
  std::vector<std::string_view> prefixes;  ///< A word that starts with one of these includes some of it.
};

/// `typed` lists the transports to use or, after a "^", those to leave out.
bool rules_out(std::string_view typed, const TransportNames& kind) {
  const std::string list = lower(typed);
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

/// An unknown command may be no Open MPI program at all, so Open MPI's files say nothing of it.
std::string open_mpi_value(MpiFamily mpi, const std::string& parameter) {
  const std::string name = "OMPI_MCA_" + parameter;
  if (mpi == MpiFamily::open_mpi) return library_value(name);
  return mpi == MpiFamily::unknown ? environment(name.c_str()).value_or("") : "";
}

bool open_mpi_lacks(MpiFamily mpi, const std::string& framework, std::string_view component) {
  return rules_out(open_mpi_value(mpi, framework), {.whole = {component}, .prefixes = {component}});
}

/// These libraries of collectives connect all ranks of the world as MPI starts.
bool open_mpi_is_asked_for_offload(MpiFamily mpi) {
  const auto is_enabled = [&](const std::string& component) {
    const std::string value = open_mpi_value(mpi, "coll_" + component + "_enable");
    return !value.empty() && value != "0" && !open_mpi_lacks(mpi, "coll", component);
  };
  return is_enabled("hcoll") || is_enabled("ucc");
}

/// MPICH can be built with both UCX and libfabric.
bool mpich_uses_ucx() {
  return ucx_is_loaded() && lower(environment("MPIR_CVAR_CH4_NETMOD").value_or("")) != "ofi";
}

/// Then the ranks of one node reach each other through their NICs.
bool ucx_lacks_shared_memory() {
  return rules_out(
      library_value("UCX_TLS"),
      {.whole = {"sm", "shm", "mm"}, .prefixes = {"sm", "shm", "mm", "posix", "sysv", "xpmem", "all"}});
}

bool ucx_is_denied_verbs() {
  const TransportNames verbs{.whole = {"ib"}, .prefixes = {"ib", "rc", "ud", "dc", "srd", "all"}};
  return rules_out(library_value("UCX_TLS"), verbs) ||
         rules_out(library_value("UCX_MODULES"), {.whole = {"ib"}, .prefixes = {"ib", "all"}});
}

/// Some distributions put UCX's module for verbs in a package of its own.
bool ucx_lacks_verbs_module() {
  const auto directory = ucx_directory();
  return directory && access((*directory / "ucx/libuct_ib.so.0").c_str(), F_OK) != 0;
}

bool libfabric_is_denied_rdma() {
  const std::string provider = lower(environment("FI_PROVIDER").value_or(""));
  return provider.starts_with("tcp") || provider == "sockets";
}

bool open_mpi_has_rdma_without_ucx(const Machine& machine, MpiFamily mpi) {
  const auto has = [&](const char* pml, const char* framework, const char* component) {
    return !open_mpi_lacks(mpi, "pml", pml) && !open_mpi_lacks(mpi, framework, component);
  };
  const bool has_omnipath = std::ranges::count(machine.ports, Fabric::omnipath, &Port::fabric) > 0;
  const bool has_libfabric = has("cm", "mtl", "ofi") || has("ob1", "btl", "ofi");
  return has("ob1", "btl", "openib") || (has_libfabric && !libfabric_is_denied_rdma()) ||
         (has_omnipath && has("cm", "mtl", "psm2"));
}

}  // namespace

CommStack detect_comm_stack(MpiFamily mpi) {
  constexpr UcxVersion first_to_check_routes{1, 20};
  const bool is_open_mpi = mpi == MpiFamily::open_mpi;
  const bool is_unknown = mpi == MpiFamily::unknown;
  // MPICH's UCX netmod makes an endpoint to every rank inside MPI_Init, and fails if UCX refuses one. Open
  // MPI does so only for the ranks of its own node, and makes the others when they are first used.
  const bool connects_all = !is_open_mpi || open_mpi_is_asked_for_offload(mpi);
  // The loaded module is the only sign of what an unknown command was linked with.
  return {.may_be_open_mpi = is_open_mpi || is_unknown,
          .cray_mpich = mpi == MpiFamily::cray_mpich || (is_unknown && environment("CRAY_MPICH_DIR")),
          .ucx_has_verbs = !ucx_is_denied_verbs() && !ucx_lacks_verbs_module(),
          .ucx_crosses_rails = connects_all || ucx_lacks_shared_memory(),
          .ucx_checks_routes = loaded_ucx_version() >= first_to_check_routes,
          .hcoll_must_yield = !connects_all};
}

bool open_mpi_avoids_ucx(MpiFamily mpi) { return open_mpi_lacks(mpi, "pml", "ucx"); }

bool confined_to_tcp(const Machine& machine, MpiFamily mpi) {
  if (open_mpi_avoids_ucx(mpi)) return !open_mpi_has_rdma_without_ucx(machine, mpi);
  if (mpi == MpiFamily::unknown) return ucx_is_denied_verbs() || libfabric_is_denied_rdma();
  if (mpi == MpiFamily::open_mpi) {
    return ucx_is_denied_verbs() || (open_mpi_value(mpi, "pml") == "ucx" && ucx_lacks_verbs_module());
  }
  return mpich_uses_ucx() ? ucx_is_denied_verbs() || ucx_lacks_verbs_module() : libfabric_is_denied_rdma();
}

bool daos_is_loaded() { return dlsym(RTLD_DEFAULT, "daos_init") != nullptr; }

bool daos_agent_is_installed() {
  return access(environment("DAOS_AGENT_DRPC_DIR").value_or("/var/run/daos_agent").c_str(), F_OK) == 0;
}

}  // namespace datastage
