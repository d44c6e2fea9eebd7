#include <fmt/core.h>

#include <algorithm>

#include "datastage/sys/text.hpp"
#include "datastage/topology/discover.hpp"

namespace datastage {
namespace {

namespace pci_class {
constexpr unsigned infiniband_network = 0x0207;
constexpr unsigned fabric = 0x0208;
constexpr unsigned infiniband_bus = 0x0c06;
}  // namespace pci_class

/// What hwloc noted about one port of a verbs device, or "".
std::string port_info(hwloc_obj_t device, int number, std::string_view key) {
  const char* value = hwloc_obj_get_info_by_name(device, fmt::format("Port{}{}", number, key).c_str());
  return value == nullptr ? "" : value;
}

bool has_lid(hwloc_obj_t device, int number) {
  const std::string hexadecimal = port_info(device, number, "LID").erase(0, std::size("0x") - 1);
  return parse_number(hexadecimal, 16).value_or(0) != 0;
}

/// An export has no link layer. Only InfiniBand has LIDs, once a port is up; until then the PCI class tells.
/// Empty for iWARP, which MPI libraries reach by TCP.
std::optional<Fabric> exported_fabric(hwloc_obj_t device, int number) {
  const auto& pci = device->parent->attr->pcidev;
  if (pci.vendor_id == pci_vendor::amazon) return Fabric::efa;
  if (pci.class_id == pci_class::fabric) return Fabric::omnipath;
  if (pci.vendor_id == pci_vendor::intel || pci.vendor_id == pci_vendor::chelsio) return std::nullopt;
  if (has_lid(device, number)) return Fabric::infiniband;
  if (pci.class_id == pci_class::infiniband_network || pci.class_id == pci_class::infiniband_bus) {
    return Fabric::infiniband;
  }
  return Fabric::roce;
}

/// At least one, since some exports say nothing of a device's ports.
int exported_port_count(hwloc_obj_t device) {
  int count = 1;
  while (!port_info(device, count + 1, "State").empty()) ++count;
  return count;
}

/// `port` has the fields that all ports of the device share.
void add_exported_verbs_ports(std::vector<Port>& ports, hwloc_obj_t device, Port port) {
  constexpr std::string_view active_state = "4";
  constexpr std::size_t prefix_length = std::size("fe80:0000:0000:0000") - 1;
  const int count = exported_port_count(device);
  for (int number = 1; number <= count; ++number) {
    const std::string state = port_info(device, number, "State");
    port.number = number;
    port.fabric = exported_fabric(device, number).value_or(Fabric::loopback);
    port.up = state.empty() || state == active_state;
    port.subnet = port_info(device, number, "GID0").substr(0, prefix_length);
    ports.push_back(port);
  }
}

/// An exported interface has no state, but shares its link with the verbs ports of its PCI function.
bool exported_interface_is_up(const Port& interface, const std::vector<Port>& ports) {
  bool has_verbs_port = false;
  for (const Port& port : ports) {
    if (port.number == 0 || port.bus_id != interface.bus_id) continue;
    if (port.up) return true;
    has_verbs_port = true;
  }
  return !has_verbs_port;
}

}  // namespace

std::vector<Port> exported_ports(const HwlocTopology& topology) {
  std::vector<Port> ports;
  for (hwloc_obj_t device : topology.objects(HWLOC_OBJ_OS_DEVICE)) {
    if (device->name == nullptr || device->parent->type != HWLOC_OBJ_PCI_DEVICE) continue;
    const auto& pci = device->parent->attr->pcidev;
    Port port{.device = device->name,
              .gbps = 8.0 * pci.linkspeed,
              .bus_id = bus_id_of(device->parent),
              .locality = topology.locality_of(device)};
    if (device->attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS) {
      add_exported_verbs_ports(ports, device, port);
    } else if (device->attr->osdev.type == HWLOC_OBJ_OSDEV_NETWORK) {
      port.interface = port.device;
      port.fabric = pci.vendor_id == pci_vendor::cray ? Fabric::slingshot : Fabric::ethernet;
      ports.push_back(port);
    }
  }
  for (Port& port : ports) {
    if (port.number == 0) port.up = exported_interface_is_up(port, ports);
  }
  // The iWARP ports were kept only to give their interfaces a state.
  std::erase_if(ports, [](const Port& port) { return port.fabric == Fabric::loopback; });
  return ports;
}

}  // namespace datastage
