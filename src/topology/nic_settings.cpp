#include "datastage/topology/nic_settings.hpp"

#include <algorithm>
#include <set>

#include "datastage/sys/assert.hpp"
#include "datastage/sys/table.hpp"

namespace datastage {
namespace {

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
  settings.push_back({"UCX_NET_DEVICES", list_of(ports, &Port::name)});
  if (ports.size() > 1) settings.push_back({"UCX_MAX_RNDV_RAILS", std::to_string(own.size())});
}

/// The IP interface on the port's link, if it is up and has an address.
const Port* live_interface_of(const Port& port, const Machine& machine) {
  const auto interface = std::ranges::find(machine.ports, port.interface, &Port::name);
  return interface != machine.ports.end() && interface->up ? &*interface : nullptr;
}

/// libfabric takes a device's name as a prefix, so "mlx5_1" admits mlx5_10 too. The interface narrows that
/// down, and MPICH sorts what is left by name, which puts the shortest first.
void add_libfabric_verbs(std::vector<Setting>& settings, const Port& port, const Machine& machine) {
  settings.push_back({"FI_VERBS_DEVICE_NAME", port.device});
  const auto is_admitted_too = [&](const Port& other) {
    return other.number > 0 && other.device != port.device && other.device.starts_with(port.device);
  };
  if (std::ranges::none_of(machine.ports, is_admitted_too)) return;
  if (live_interface_of(port, machine) != nullptr) settings.push_back({"FI_VERBS_IFACE", port.interface});
  settings.push_back({"MPIR_CVAR_CH4_OFI_PREF_NIC", "0"});
}

/// For the libraries that take a single device.
void add_single_verbs_port(std::vector<Setting>& settings, const Port& port, const Machine& machine) {
  settings.push_back({"OMPI_MCA_btl_openib_if_include", port.name()});
  add_libfabric_verbs(settings, port, machine);
  if (port.fabric != Fabric::omnipath) return;
  settings.push_back({"HFI_UNIT", unit_of(port)});
  settings.push_back({"FI_OPX_HFI_SELECT", unit_of(port)});
}

/// Open MPI's own TCP needs an address on every rail, which an RDMA port need not have.
void add_open_mpi_tcp(std::vector<Setting>& settings, const std::vector<Port>& own, const Machine& machine,
                      const Rails& rails) {
  std::set<std::string> networks;
  for (const Port& port : rails.usable()) {
    const Port* interface = live_interface_of(port, machine);
    if (interface == nullptr) return;
    networks.insert(interface->subnet);
  }
  settings.push_back({"OMPI_MCA_btl_tcp_if_include", list_of(own, &Port::interface)});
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

/// libfabric's variables hold for the whole process, and most are read only once.
bool confines_libfabric(const Setting& setting) {
  return setting.name.starts_with("FI_") || setting.name == "HFI_UNIT" ||
         setting.name == "MPIR_CVAR_CH4_OFI_PREF_NIC";
}

bool is_out_of_place(const Setting& setting, const CommStack& stack) {
  if (setting.name.starts_with("OMPI_")) return !stack.may_be_open_mpi;
  if (setting.name.starts_with("NCCL_")) return !stack.may_use_nccl;
  // DAOS must find the NIC that its agent picks, which need not be this rank's.
  return stack.daos_shares_libfabric && confines_libfabric(setting);
}

}  // namespace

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
    settings = {{"MPICH_OFI_NIC_POLICY", "USER"}, {"MPICH_OFI_NIC_MAPPING", cray_nic_mapping(plan, rails)}};
  } else if (first.fabric == Fabric::slingshot) {
    settings = {{"FI_CXI_DEVICE_NAME", list_of(ports, &Port::device)}};
  } else if (first.fabric == Fabric::efa) {
    settings = {{"FI_EFA_IFACE", list_of(ports, &Port::device)}};
  } else if (is_rdma(first.fabric)) {
    if (stack.ucx_has_verbs) add_ucx(settings, ports, machine, rails, stack);
    settings.push_back({"NCCL_IB_HCA", "=" + list_of(ports, &Port::name)});
    // These libraries may use the NIC within a node too, where the ranks are on different rails.
    if (single && !rails.separate()) add_single_verbs_port(settings, first, machine);
    if (rails.separate() && stack.hcoll_must_yield) settings.push_back({"OMPI_MCA_coll_hcoll_enable", "0"});
  } else {
    add_ucx(settings, ports, machine, rails, stack);
    settings.push_back({"NCCL_SOCKET_IFNAME", "=" + list_of(ports, &Port::name)});
    // Otherwise NCCL would take the interface only to connect, and send its data through verbs.
    if (rails.are_named) settings.push_back({"NCCL_NET", "Socket"});
    if (single) settings.push_back({"FI_TCP_IFACE", first.device});
  }
  add_open_mpi_tcp(settings, ports, machine, rails);
  std::erase_if(settings, [&](const Setting& setting) { return is_out_of_place(setting, stack); });
  return settings;
}

}  // namespace datastage
