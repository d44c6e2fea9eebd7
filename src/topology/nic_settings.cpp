#include "datastage/topology/nic_settings.hpp"

#include <algorithm>
#include <cstdlib>

#include "datastage/sys/assert.hpp"
#include "datastage/sys/environment.hpp"
#include "datastage/sys/table.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

constexpr const char* ucx_devices = "UCX_NET_DEVICES";
constexpr const char* ucx_rendezvous_rails = "UCX_MAX_RNDV_RAILS";
constexpr const char* open_mpi_include = "OMPI_MCA_btl_tcp_if_include";
constexpr const char* open_mpi_exclude = "OMPI_MCA_btl_tcp_if_exclude";
constexpr const char* cray_policy = "MPICH_OFI_NIC_POLICY";
constexpr const char* cray_mapping = "MPICH_OFI_NIC_MAPPING";
constexpr const char* cxi_devices = "FI_CXI_DEVICE_NAME";
constexpr const char* efa_devices = "FI_EFA_IFACE";

/// One field of each port, with commas between.
std::string list_of(const std::vector<Port>& ports, auto field) {
  std::vector<std::string> words;
  std::ranges::transform(ports, std::back_inserter(words), field);
  return format_list(words);
}

/// The kernel's unit number: 2 for "cxi2" or "hfi1_2".
std::string unit_of(const Port& port) {
  return port.device.substr(port.device.find_last_not_of("0123456789") + 1);
}

/// The usable port that UCX likes least. Between equals it takes the first, and it lists verbs devices in the
/// kernel's order and TCP interfaces by name.
Port last_choice_of_ucx(const Machine& machine, const Rails& rails) {
  const std::vector<Port> usable = rails.usable();
  if (!is_rdma(usable.front().fabric)) return std::ranges::max(usable, {}, &Port::name);
  return std::ranges::max(usable, {}, [&](const Port& port) {
    return std::ranges::find(machine.ports, port.name(), &Port::name) - machine.ports.begin();
  });
}

/// Whether UCX would refuse an endpoint that it is going to be asked for, if each rank had only its own
/// ports.
bool ucx_needs_common_port(const Rails& rails, const CommStack& stack) {
  if (!stack.ucx_crosses_rails || !rails.separate()) return false;
  return is_rdma(rails.usable().front().fabric) || stack.ucx_checks_routes;
}

void add_ucx(std::vector<Setting>& settings, const std::vector<Port>& own, const Machine& machine,
             const Rails& rails, const CommStack& stack) {
  std::vector<Port> ports = own;
  if (ucx_needs_common_port(rails, stack)) {
    const Port common = last_choice_of_ucx(machine, rails);
    if (std::ranges::count(own, common.name(), &Port::name) == 0) ports.push_back(common);
  }
  settings.push_back({ucx_devices, list_of(ports, &Port::name)});
  if (ports.size() > 1) settings.push_back({ucx_rendezvous_rails, std::to_string(own.size())});
}

/// For the libraries that take a single device.
void add_single_verbs_port(std::vector<Setting>& settings, const Port& port) {
  settings.push_back({"OMPI_MCA_btl_openib_if_include", port.name()});
  settings.push_back({"FI_VERBS_DEVICE_NAME", port.device});
  if (port.fabric != Fabric::omnipath) return;
  settings.push_back({"HFI_UNIT", unit_of(port)});
  settings.push_back({"FI_OPX_HFI_SELECT", unit_of(port)});
}

/// Open MPI's own TCP needs an address on every rail, which an RDMA port need not have.
void add_open_mpi_tcp(std::vector<Setting>& settings, const std::vector<Port>& own, const Machine& machine,
                      const Rails& rails) {
  std::set<std::string> networks;
  for (const Port& port : rails.usable()) {
    const auto interface = std::ranges::find(machine.ports, port.interface, &Port::name);
    if (interface == machine.ports.end() || !interface->up) return;
    networks.insert(interface->subnet);
  }
  settings.push_back({open_mpi_include, list_of(own, &Port::interface)});
  // Open MPI 5 checks the routes between the ranks of a node too, and prints an error for each pair that has
  // none, though they talk through shared memory. Its other check goes by addresses alone.
  if (networks.size() > 1) settings.push_back({"OMPI_MCA_reachable", "^netlink"});
}

/// Then there is nothing to choose, and the libraries' defaults are the safest.
bool has_only_one_ethernet_port(const Machine& machine) {
  return std::ranges::count(machine.ports, Fabric::ethernet, &Port::fabric) == 1 &&
         std::ranges::none_of(machine.ports, is_rdma, &Port::fabric);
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

/// A variable whose value would contradict the variable `name`, or "".
const char* conflicting_variable(std::string_view name) {
  if (name == open_mpi_include) return open_mpi_exclude;
  if (name == cray_mapping) return cray_policy;
  if (name == ucx_rendezvous_rails) return ucx_devices;
  return "";
}

/// The user's setting that stands in the way of one of ours, if any does.
std::optional<Setting> users_setting_against(const Setting& ours) {
  const std::string name = environment(ours.name.c_str()) ? ours.name : conflicting_variable(ours.name);
  const auto value = environment(name.c_str());
  if (!value) return std::nullopt;
  const bool is_ucx_default = name == ucx_devices && lower(trimmed(*value)) == "all";
  if (is_ucx_default) return std::nullopt;
  return Setting{name, *value};
}

}  // namespace

std::string Setting::text() const { return escaped(name + "=" + value); }

std::vector<Setting> nic_settings(const Machine& machine, const Rails& rails,
                                  const std::vector<RankBinding>& plan, int rank, const CommStack& stack) {
  ensure(rank >= 0 && rank < std::ssize(plan), "the binding plan covers the local rank");
  const std::vector<Port>& ports = plan[rank].ports;
  if (ports.empty()) return {};
  const Port& first = ports.front();
  if (first.fabric == Fabric::ethernet && has_only_one_ethernet_port(machine)) return {};

  const bool single = ports.size() == 1;
  std::vector<Setting> settings;
  if (first.fabric == Fabric::slingshot && stack.cray_mpich) {
    settings = {{cray_policy, "USER"}, {cray_mapping, cray_nic_mapping(plan, rails)}};
  } else if (first.fabric == Fabric::slingshot) {
    settings = {{cxi_devices, list_of(ports, &Port::device)}};
  } else if (first.fabric == Fabric::efa) {
    settings = {{efa_devices, list_of(ports, &Port::device)}};
  } else if (is_rdma(first.fabric)) {
    add_ucx(settings, ports, machine, rails, stack);
    settings.push_back({"NCCL_IB_HCA", "=" + list_of(ports, &Port::name)});
    // These libraries may use the NIC within a node too, where the ranks are on different rails.
    if (single && !rails.separate()) add_single_verbs_port(settings, first);
  } else {
    add_ucx(settings, ports, machine, rails, stack);
    settings.push_back({"NCCL_SOCKET_IFNAME", "=" + list_of(ports, &Port::name)});
    if (single) settings.push_back({"FI_TCP_IFACE", first.device});
  }
  if (!stack.open_mpi_lists_interfaces) add_open_mpi_tcp(settings, ports, machine, rails);
  return settings;
}

AppliedSettings apply_settings(const std::vector<Setting>& settings, bool overrule) {
  // All are judged before any is set, or one of ours would pass for the user's.
  AppliedSettings applied;
  for (const Setting& setting : settings) {
    const std::optional<Setting> users = users_setting_against(setting);
    if (!users || overrule) {
      applied.made.push_back(setting);
    } else if (std::ranges::count(applied.kept, users->name, &Setting::name) == 0) {
      applied.kept.push_back(*users);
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
  const char* const mpi_devices = open_mpi_uses_ob1() ? open_mpi_include : ucx_devices;
  for (const char* variable : {mpi_devices, cxi_devices, efa_devices}) {
    const std::string list = environment(variable).value_or("");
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
