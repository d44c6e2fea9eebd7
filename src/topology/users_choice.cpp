#include "datastage/topology/users_choice.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// A variable of the user's beside which one of ours would be an error, or could leave no device.
struct Conflict {
  std::string_view ours;
  const char* theirs;
};

constexpr std::array conflicts{
    Conflict{"OMPI_MCA_btl_tcp_if_include", "OMPI_MCA_btl_tcp_if_exclude"},
    Conflict{"OMPI_MCA_btl_openib_if_include", "OMPI_MCA_btl_openib_if_exclude"},
    Conflict{"OMPI_MCA_btl_openib_if_include", "OMPI_MCA_btl_openib_ipaddr_include"},
    Conflict{"OMPI_MCA_btl_openib_if_include", "OMPI_MCA_btl_openib_ipaddr_exclude"},
    Conflict{"FI_VERBS_DEVICE_NAME", "FI_VERBS_IFACE"},
    Conflict{"FI_VERBS_IFACE", "FI_VERBS_DEVICE_NAME"},
    Conflict{"MPIR_CVAR_CH4_OFI_PREF_NIC", "FI_VERBS_DEVICE_NAME"},
    Conflict{"MPIR_CVAR_CH4_OFI_PREF_NIC", "FI_VERBS_IFACE"},
    Conflict{"MPICH_OFI_NIC_MAPPING", "MPICH_OFI_NIC_POLICY"},
    Conflict{"MPICH_OFI_NIC_MAPPING", "FI_CXI_DEVICE_NAME"},
    Conflict{"MPICH_OFI_NIC_POLICY", "FI_CXI_DEVICE_NAME"},
    Conflict{"UCX_MAX_RNDV_RAILS", "UCX_NET_DEVICES"},
};

/// The user's settings that stand in the way of one of ours.
std::vector<Setting> users_settings_against(const Setting& ours) {
  std::vector<std::string> names{ours.name};
  for (const Conflict& conflict : conflicts) {
    if (conflict.ours == ours.name) names.emplace_back(conflict.theirs);
  }
  std::vector<Setting> found;
  for (const std::string& name : names) {
    const std::optional<Setting> setting = library_setting(name);
    if (!setting) continue;
    const bool is_ucx_default = name == "UCX_NET_DEVICES" && lower(trimmed(setting->value)) == "all";
    if (!is_ucx_default) found.push_back(*setting);
  }
  return found;
}

/// A variable overrides what a file says of it, but Open MPI refuses it beside a file's contrary one.
bool can_overrule(const Setting& ours, const Setting& users) {
  return users.file.empty() || users.name == ours.name || !users.name.starts_with("OMPI_");
}

}  // namespace

AppliedSettings apply_settings(const std::vector<Setting>& settings, bool overrule) {
  // All are judged before any is set, or one of ours would pass for the user's.
  AppliedSettings applied;
  std::vector<Setting> overruled;
  for (const Setting& ours : settings) {
    const std::vector<Setting> users = users_settings_against(ours);
    const auto kept = std::ranges::find_if(
        users, [&](const Setting& setting) { return !overrule || !can_overrule(ours, setting); });
    if (kept == users.end()) {
      applied.made.push_back(ours);
      overruled.insert(overruled.end(), users.begin(), users.end());
    } else if (std::ranges::count(applied.kept, kept->name, &Setting::name) == 0) {
      applied.kept.push_back(*kept);
    }
  }
  for (const Setting& setting : overruled) unsetenv(setting.name.c_str());
  for (const Setting& setting : applied.made) setenv(setting.name.c_str(), setting.value.c_str(), 1);
  return applied;
}

std::vector<Port> ports_chosen_by_user(const Machine& machine, MpiFamily mpi) {
  // Open MPI's list of interfaces is often a site's default, and counts only where it carries the data.
  const bool has_rdma = std::ranges::any_of(machine.ports, is_rdma, &Port::fabric);
  const bool uses_open_mpis_tcp = open_mpi_avoids_ucx(mpi) && (!has_rdma || confined_to_tcp(machine, mpi));
  const char* const mpi_devices = uses_open_mpis_tcp ? "OMPI_MCA_btl_tcp_if_include" : "UCX_NET_DEVICES";
  for (const char* variable : {mpi_devices, "FI_CXI_DEVICE_NAME", "FI_EFA_IFACE"}) {
    const std::string list = library_value(variable);
    if (list.starts_with('^')) continue;
    std::vector<Port> ports;
    for (const std::string_view word : split(list, ", ")) {
      for (const Port& port : machine.ports) {
        if (port.answers_to(word)) ports.push_back(port);
      }
    }
    if (!ports.empty()) return ports;
  }
  return {};
}

}  // namespace datastage
