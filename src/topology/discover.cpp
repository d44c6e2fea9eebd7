#include "datastage/topology/discover.hpp"

#include <fmt/core.h>
#include <hwloc.h>
#include <unistd.h>

#include <algorithm>

#include "datastage/sys/environment.hpp"
#include "datastage/sys/error.hpp"
#include "datastage/sys/handle.hpp"
#include "datastage/sys/proc.hpp"
#include "datastage/sys/text.hpp"
#include "datastage/topology/affinity.hpp"

namespace datastage {
namespace {

using Topology = Handle<hwloc_topology, hwloc_topology_destroy>;

Topology new_topology() {
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) throw std::bad_alloc{};
  hwloc_topology_set_cache_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
  // Where a device is must not depend on which CPUs the job was given.
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  return Topology{topology};
}

/// hwloc's plugins load and wake the GPU drivers, which can take seconds. Its Linux backend needs none.
Topology new_topology_without_plugins() {
  EnvironmentDefaults defaults;
  defaults.offer("HWLOC_PLUGINS_PATH", "");
  Topology topology = new_topology();
  for (const char* backend : {"x86", "pci", "opencl", "cuda", "nvml", "rsmi", "levelzero", "gl"}) {
    hwloc_topology_set_components(topology.get(), HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, backend);
  }
  hwloc_topology_set_type_filter(topology.get(), HWLOC_OBJ_OS_DEVICE, HWLOC_TYPE_FILTER_KEEP_NONE);
  return topology;
}

std::vector<hwloc_obj_t> objects_of(const Topology& topology, hwloc_obj_type_t type) {
  std::vector<hwloc_obj_t> objects;
  for (hwloc_obj_t it = nullptr; (it = hwloc_get_next_obj_by_type(topology.get(), type, it)) != nullptr;) {
    objects.push_back(it);
  }
  return objects;
}

IdSet ids_in(hwloc_const_bitmap_t bitmap) {
  IdSet ids;
  for (int id = hwloc_bitmap_first(bitmap); id >= 0; id = hwloc_bitmap_next(bitmap, id)) ids.insert(id);
  return ids;
}

Locality place_of_object(const Topology& topology, hwloc_obj_t object) {
  Locality place;
  for (; object->cpuset == nullptr; object = object->parent) {
    if (object->type == HWLOC_OBJ_BRIDGE) place.bridges.insert(place.bridges.begin(), object->gp_index);
  }
  for (hwloc_obj_t package : objects_of(topology, HWLOC_OBJ_PACKAGE)) {
    if (hwloc_bitmap_intersects(package->cpuset, object->cpuset) != 0) {
      place.packages.insert(static_cast<int>(package->logical_index));
    }
  }
  // A GPU's own memory, or a memory expander, can be a NUMA node of the same CPUs. DRAM comes first.
  IdSet covered;
  for (hwloc_obj_t node : objects_of(topology, HWLOC_OBJ_NUMANODE)) {
    if (hwloc_bitmap_intersects(node->cpuset, object->cpuset) == 0) continue;
    const IdSet cpus = ids_in(node->cpuset);
    if (covered.contains(*cpus.begin())) continue;
    covered.insert(cpus.begin(), cpus.end());
    place.numa.insert(static_cast<int>(node->os_index));
  }
  return place;
}

std::string bus_id_of(hwloc_obj_t device) {
  const auto& pci = device->attr->pcidev;
  return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", pci.domain, pci.bus, pci.dev, pci.func);
}

/// A display controller or an accelerator; the vendor rules out the management controller's VGA.
bool is_gpu(hwloc_obj_t device) {
  const auto& pci = device->attr->pcidev;
  return (pci.class_id >> 8U == 0x03 || pci.class_id >> 8U == 0x12) &&
         (pci.vendor_id == pci_vendor::nvidia || pci.vendor_id == pci_vendor::amd);
}

Machine cores_and_gpus(const Topology& topology) {
  Machine machine;
  for (hwloc_obj_t core : objects_of(topology, HWLOC_OBJ_CORE)) {
    machine.cores.push_back({ids_in(core->cpuset), place_of_object(topology, core)});
  }
  // Some exports leave out the cores. Then each CPU counts as one.
  IdSet known = machine.cpus();
  for (hwloc_obj_t node : objects_of(topology, HWLOC_OBJ_NUMANODE)) {
    for (const int cpu : ids_in(node->cpuset)) {
      if (known.insert(cpu).second) machine.cores.push_back({{cpu}, place_of_object(topology, node)});
    }
  }
  machine.confine_to(ids_in(hwloc_topology_get_allowed_cpuset(topology.get())));
  for (hwloc_obj_t device : objects_of(topology, HWLOC_OBJ_PCI_DEVICE)) {
    if (is_gpu(device)) machine.gpus.push_back({bus_id_of(device), place_of_object(topology, device)});
  }
  std::ranges::sort(machine.gpus, {}, &GpuSlot::bus_id);
  return machine;
}

std::string port_info(hwloc_obj_t device, int number, std::string_view key) {
  const char* value = hwloc_obj_get_info_by_name(device, fmt::format("Port{}{}", number, key).c_str());
  return value == nullptr ? "" : value;
}

/// An export has no link layer. Only InfiniBand has LIDs, once a port is up; until then the PCI class tells.
std::optional<Fabric> exported_fabric(hwloc_obj_t device, int number) {
  const auto& pci = device->parent->attr->pcidev;
  if (pci.vendor_id == pci_vendor::amazon) return Fabric::efa;
  if (pci.class_id == 0x0208) return Fabric::omnipath;
  if (pci.vendor_id == pci_vendor::intel || pci.vendor_id == pci_vendor::chelsio) {
    return std::nullopt;  // iWARP
  }
  const bool has_lid = parse_number(port_info(device, number, "LID").erase(0, 2), 16).value_or(0) != 0;
  return has_lid || pci.class_id == 0x0207 || pci.class_id == 0x0c06 ? Fabric::infiniband : Fabric::roce;
}

void add_exported_verbs_ports(std::vector<Port>& ports, hwloc_obj_t device, Port port) {
  for (port.number = 1; port.number == 1 || !port_info(device, port.number, "State").empty(); ++port.number) {
    const std::string state = port_info(device, port.number, "State");
    const auto fabric = exported_fabric(device, port.number);
    port.fabric = fabric.value_or(Fabric::loopback);
    port.up = state.empty() || state == "4";
    port.subnet = port_info(device, port.number, "GID0").substr(0, std::size("fe80:0000:0000:0000") - 1);
    ports.push_back(port);
  }
}

std::vector<Port> exported_ports(const Topology& topology) {
  std::vector<Port> ports;
  for (hwloc_obj_t device : objects_of(topology, HWLOC_OBJ_OS_DEVICE)) {
    if (device->name == nullptr || device->parent->type != HWLOC_OBJ_PCI_DEVICE) continue;
    const auto& pci = device->parent->attr->pcidev;
    Port port{.device = device->name,
              .gbps = 8.0 * pci.linkspeed,
              .bus_id = bus_id_of(device->parent),
              .place = place_of_object(topology, device)};
    if (device->attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS) {
      add_exported_verbs_ports(ports, device, port);
    } else if (device->attr->osdev.type == HWLOC_OBJ_OSDEV_NETWORK) {
      port.interface = port.device;
      port.fabric = pci.vendor_id == pci_vendor::cray ? Fabric::slingshot : Fabric::ethernet;
      ports.push_back(port);
    }
  }
  // Interfaces have no state, but share their wire with the verbs ports of their PCI function.
  for (Port& port : ports) {
    const auto beside = [&](const Port& other) { return other.number > 0 && other.bus_id == port.bus_id; };
    if (port.number > 0 || std::ranges::none_of(ports, beside)) continue;
    port.up = std::ranges::any_of(ports, [&](const Port& other) { return beside(other) && other.up; });
  }
  std::erase_if(ports, [](const Port& port) { return port.fabric == Fabric::loopback; });
  return ports;
}

}  // namespace

bool has_one_numa_node() { return read_attribute("/sys/devices/system/node/online") == "0"; }

Machine discover_machine(Devices wanted) {
  std::vector<Port> ports = discover_ports();
  const Topology topology = new_topology_without_plugins();
  const auto on_pci = std::ranges::count_if(ports, [](const Port& port) { return !port.bus_id.empty(); });
  if (wanted == Devices::near_nics && on_pci <= (has_one_numa_node() ? 1 : 0)) {
    hwloc_topology_set_io_types_filter(topology.get(), HWLOC_TYPE_FILTER_KEEP_NONE);
  }
  if (hwloc_topology_load(topology.get()) != 0) throw io_error(Exit::usage, "read the topology in", "/sys");
  Machine machine = cores_and_gpus(topology);
  machine.confine_to(current_cpus());
  machine.ports = std::move(ports);
  for (Port& port : machine.ports) {
    hwloc_obj_t device = hwloc_get_pcidev_by_busidstring(topology.get(), port.bus_id.c_str());
    if (device != nullptr) port.place = place_of_object(topology, device);
  }
  return machine;
}

Machine load_machine(const std::string& xml_path) {
  if (access(xml_path.c_str(), R_OK) != 0) throw io_error(Exit::usage, "read", xml_path);
  const Topology topology = new_topology();
  if (hwloc_topology_set_xml(topology.get(), xml_path.c_str()) != 0 ||
      hwloc_topology_load(topology.get()) != 0) {
    throw Error{Exit::usage, fmt::format("{} is not an export that hwloc {} can read; make one with 'lstopo "
                                         "--export-xml-flags v2 FILE.xml', or install hwloc's plugins",
                                         quote(xml_path), HWLOC_VERSION)};
  }
  Machine machine = cores_and_gpus(topology);
  machine.ports = exported_ports(topology);
  return machine;
}

}  // namespace datastage
