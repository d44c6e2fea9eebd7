#include "datastage/topology/discover.hpp"

#include <algorithm>

#include "datastage/sys/proc.hpp"
#include "datastage/topology/affinity.hpp"

namespace datastage {
namespace {

bool is_gpu(hwloc_obj_t device) {
  constexpr unsigned display_controller = 0x03;
  constexpr unsigned accelerator = 0x12;
  const auto& pci = device->attr->pcidev;
  const unsigned base_class = pci.class_id >> 8U;
  if (base_class != display_controller && base_class != accelerator) return false;
  // This rules out the management controller's VGA.
  return pci.vendor_id == pci_vendor::nvidia || pci.vendor_id == pci_vendor::amd;
}

Machine cores_and_gpus(const HwlocTopology& topology) {
  Machine machine;
  for (hwloc_obj_t core : topology.objects(HWLOC_OBJ_CORE)) {
    machine.cores.push_back({ids_in(core->cpuset), topology.locality_of(core)});
  }
  // Some exports leave out the cores. Then each CPU counts as one.
  IdSet known = machine.cpus();
  for (hwloc_obj_t node : topology.objects(HWLOC_OBJ_NUMANODE)) {
    for (const int cpu : ids_in(node->cpuset)) {
      if (known.contains(cpu)) continue;
      known.insert(cpu);
      machine.cores.push_back({{cpu}, topology.locality_of(node)});
    }
  }
  machine.confine_to(ids_in(hwloc_topology_get_allowed_cpuset(topology.get())));
  for (hwloc_obj_t device : topology.objects(HWLOC_OBJ_PCI_DEVICE)) {
    if (is_gpu(device)) machine.gpus.push_back({bus_id_of(device), topology.locality_of(device)});
  }
  std::ranges::sort(machine.gpus, {}, &GpuDevice::bus_id);
  return machine;
}

PciScan pci_scan_for(Devices wanted, const std::vector<Port>& ports) {
  if (wanted == Devices::all) return PciScan::read;
  const auto on_pci = std::ranges::count_if(ports, &Port::is_on_pci);
  if (on_pci == 0 || (on_pci == 1 && has_one_numa_node())) return PciScan::skip;
  return PciScan::read;
}

}  // namespace

bool has_one_numa_node() { return read_attribute("/sys/devices/system/node/online") == "0"; }

Discovery discover_machine(Devices wanted) {
  std::vector<Port> ports = discover_ports();
  HwlocTopology topology = HwlocTopology::of_this_node(pci_scan_for(wanted, ports));
  for (Port& port : ports) {
    hwloc_obj_t device = hwloc_get_pcidev_by_busidstring(topology.get(), port.bus_id.c_str());
    if (device != nullptr) port.locality = topology.locality_of(device);
  }
  Machine machine = cores_and_gpus(topology);
  machine.confine_to(current_cpus(topology));
  machine.ports = std::move(ports);
  return {std::move(topology), std::move(machine)};
}

Discovery load_machine(const std::string& xml_path) {
  HwlocTopology topology = HwlocTopology::from_xml(xml_path);
  Machine machine = cores_and_gpus(topology);
  machine.ports = exported_ports(topology);
  return {std::move(topology), std::move(machine)};
}

}  // namespace datastage
