#include "datastage/topology/nic_settings.hpp"

#include <algorithm>
#include <cstdlib>

#include "datastage/sys/environment.hpp"
#include "datastage/sys/table.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

constexpr const char* ucx_devices = "UCX_NET_DEVICES";
constexpr const char* open_mpi_include = "OMPI_MCA_btl_tcp_if_include";
constexpr const char* open_mpi_exclude = "OMPI_MCA_btl_tcp_if_exclude";
constexpr const char* cray_policy = "MPICH_OFI_NIC_POLICY";
constexpr const char* cray_mapping = "MPICH_OFI_NIC_MAPPING";

std::string list_of(const std::vector<Port>& ports, auto name) {
  std::vector<std::string> names;
  std::ranges::transform(ports, std::back_inserter(names), name);
  return format_list(names);
}

/// The kernel's unit number: 2 for "cxi2" or "hfi1_2".
std::string unit_of(const Port& port) {
  return port.device.substr(port.device.find_last_not_of("0123456789") + 1);
}

void add_ucx(std::vector<Setting>& settings, std::vector<Port> ports, const Rails& rails, bool reach_all) {
  const std::size_t own = ports.size();
  if (!reach_all) {
    // Control traffic crosses rails, so all ranks get one port in common. Between equals UCX takes the first
    // names, so the last name carries only what the rank's own ports cannot.
    const Port hub = std::ranges::max(rails.usable(), {}, &Port::name);
    if (std::ranges::count(ports, hub.name(), &Port::name) == 0) ports.push_back(hub);
  }
  settings.push_back({ucx_devices, list_of(ports, &Port::name)});
  if (ports.size() > 1) settings.push_back({"UCX_MAX_RNDV_RAILS", std::to_string(own)});
}

/// Open MPI's own TCP needs an address on every rail, which an RDMA port need not have.
void add_open_mpi_tcp(std::vector<Setting>& settings, const std::vector<Port>& ports, const Machine& machine,
                      const Rails& rails, const CommStack& stack) {
  std::set<std::string> networks;
  for (const Port& port : rails.usable()) {
    const auto wire = std::ranges::find(machine.ports, port.interface, &Port::name);
    if (wire == machine.ports.end() || !wire->up) return;
    networks.insert(wire->subnet);
  }
  if (stack.open_mpi_lists_interfaces) return;
  const bool reach_all = networks.size() == 1 || !stack.open_mpi_checks_routes;
  settings.push_back({open_mpi_include, list_of(reach_all ? ports : rails.usable(), &Port::interface)});
}

/// "0:0,1;1:2,3", each NIC with its local ranks. Cray MPICH gives a rank one NIC.
std::string cray_nic_mapping(const std::vector<RankBinding>& plan, const Rails& rails) {
  std::vector<std::string> mapping;
  for (const Port& port : rails.usable()) {
    std::vector<std::string> ranks;
    for (std::size_t rank = 0; rank < plan.size(); ++rank) {
      if (plan[rank].ports.front().name() == port.name()) ranks.push_back(std::to_string(rank));
    }
    if (!ranks.empty()) mapping.push_back(unit_of(port) + ':' + format_list(ranks));
  }
  return format_list(mapping, ";");
}

/// The user's variable that contradicts ours.
const char* rival_of(std::string_view name) {
  if (name == open_mpi_include) return open_mpi_exclude;
  if (name == cray_mapping) return cray_policy;
  return name == "UCX_MAX_RNDV_RAILS" ? ucx_devices : "";
}

}  // namespace

std::string Setting::text() const { return escaped(name + "=" + value); }

std::vector<Setting> nic_settings(const Machine& machine, const Rails& rails,
                                  const std::vector<RankBinding>& plan, int rank, const CommStack& stack) {
  const std::vector<Port>& ports = plan.at(rank).ports;
  if (ports.empty()) return {};
  const Port& first = ports.front();
  // With one way out there is nothing to choose, and the libraries' defaults are the safest.
  if (first.fabric == Fabric::ethernet &&
      std::ranges::count(machine.ports, first.fabric, &Port::fabric) == 1 &&
      std::ranges::none_of(machine.ports, is_rdma, &Port::fabric)) {
    return {};
  }
  const bool single = ports.size() == 1;
  std::vector<Setting> settings;
  if (first.fabric == Fabric::slingshot && stack.cray_mpich) {
    settings = {{cray_policy, "USER"}, {cray_mapping, cray_nic_mapping(plan, rails)}};
  } else if (first.fabric == Fabric::slingshot) {
    settings = {{"FI_CXI_DEVICE_NAME", list_of(ports, &Port::device)}};
  } else if (first.fabric == Fabric::efa) {
    settings = {{"FI_EFA_IFACE", list_of(ports, &Port::device)}};
  } else if (is_rdma(first.fabric)) {
    add_ucx(settings, ports, rails, !rails.separate());
    settings.push_back({"NCCL_IB_HCA", "=" + list_of(ports, &Port::name)});
    if (single && !rails.separate()) {
      settings.push_back({"OMPI_MCA_btl_openib_if_include", first.name()});
      settings.push_back({"FI_VERBS_DEVICE_NAME", first.device});
      if (first.fabric == Fabric::omnipath) settings.push_back({"HFI_UNIT", unit_of(first)});
      if (first.fabric == Fabric::omnipath) settings.push_back({"FI_OPX_HFI_SELECT", unit_of(first)});
    }
  } else {
    add_ucx(settings, ports, rails, !rails.separate() || !stack.ucx_checks_routes);
    settings.push_back({"NCCL_SOCKET_IFNAME", "=" + list_of(ports, &Port::name)});
    if (single) settings.push_back({"FI_TCP_IFACE", first.device});
  }
  add_open_mpi_tcp(settings, ports, machine, rails, stack);
  return settings;
}

AppliedSettings apply_settings(const std::vector<Setting>& settings, bool overrule) {
  AppliedSettings applied;
  for (const Setting& setting : settings) {
    const std::string name = environment(setting.name.c_str()) ? setting.name : rival_of(setting.name);
    const auto users = environment(name.c_str());
    const bool is_default = name == ucx_devices && lower(trimmed(users.value_or(""))) == "all";
    if (!users || is_default || overrule) {
      applied.made.push_back(setting);
    } else if (std::ranges::count(applied.kept, name, &Setting::name) == 0) {
      applied.kept.push_back({name, *users});
    }
  }
  for (const Setting& setting : applied.made) {
    if (setting.name == open_mpi_include) unsetenv(open_mpi_exclude);
    setenv(setting.name.c_str(), setting.value.c_str(), 1);
  }
  return applied;
}

std::vector<Port> ports_chosen_by_user(const Machine& machine) {
  // Open MPI's list of interfaces is often a site's default, and counts only where UCX is known to be idle.
  const bool ob1 = environment("OMPI_MCA_pml") == "ob1";
  for (const char* variable : {ob1 ? open_mpi_include : ucx_devices, "FI_CXI_DEVICE_NAME", "FI_EFA_IFACE"}) {
    const std::string list = environment(variable).value_or("");
    std::vector<Port> ports;
    for (const std::string_view word : split(list, ", ")) {
      for (const Port& port : machine.ports) {
        if (port.answers_to(word)) ports.push_back(port);
      }
    }
    if (!ports.empty() && !list.starts_with('^')) return ports;
  }
  return {};
}

}  // namespace datastage
