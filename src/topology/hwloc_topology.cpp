#include "datastage/topology/hwloc_topology.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "datastage/sys/assert.hpp"
#include "datastage/sys/environment.hpp"
#include "datastage/sys/error.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {

HwlocTopology::HwlocTopology() {
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) throw std::bad_alloc{};
  handle_.reset(topology);
  hwloc_topology_set_cache_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
  // Where a device is must not depend on which CPUs the job was given.
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
}

HwlocTopology HwlocTopology::of_this_node(PciScan scan) {
  // hwloc's plugins load and wake the GPU drivers, which can take seconds. Its Linux backend needs none.
  EnvironmentDefaults defaults;
  defaults.offer("HWLOC_PLUGINS_PATH", "");
  // Where a site has set HWLOC_XMLFILE, hwloc would otherwise bind nothing and report success. Its flag of
  // the same meaning does not override that variable.
  defaults.offer("HWLOC_THISSYSTEM", "1");
  HwlocTopology topology;
  for (const char* backend : {"x86", "pci", "opencl", "cuda", "nvml", "rsmi", "levelzero", "gl"}) {
    hwloc_topology_set_components(topology.get(), HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, backend);
  }
  hwloc_topology_set_type_filter(topology.get(), HWLOC_OBJ_OS_DEVICE, HWLOC_TYPE_FILTER_KEEP_NONE);
  if (scan == PciScan::skip) hwloc_topology_set_io_types_filter(topology.get(), HWLOC_TYPE_FILTER_KEEP_NONE);
  if (hwloc_topology_load(topology.get()) != 0) throw io_error(Exit::usage, "read the topology in", "/sys");
  return topology;
}

HwlocTopology HwlocTopology::from_xml(const std::string& path) {
  if (access(path.c_str(), R_OK) != 0) throw io_error(Exit::usage, "read", path);
  HwlocTopology topology;
  if (hwloc_topology_set_xml(topology.get(), path.c_str()) != 0 || hwloc_topology_load(topology.get()) != 0) {
    throw Error{Exit::usage, fmt::format("{} is not an export that hwloc {} can read; make one with 'lstopo "
                                         "--export-xml-flags v2 FILE.xml', or install hwloc's plugins",
                                         quote(path), HWLOC_VERSION)};
  }
  return topology;
}

std::vector<hwloc_obj_t> HwlocTopology::objects(hwloc_obj_type_t type) const {
  std::vector<hwloc_obj_t> found;
  hwloc_obj_t object = hwloc_get_next_obj_by_type(get(), type, nullptr);
  while (object != nullptr) {
    found.push_back(object);
    object = hwloc_get_next_obj_by_type(get(), type, object);
  }
  return found;
}

Locality HwlocTopology::locality_of(hwloc_obj_t object) const {
  Locality locality;
  for (hwloc_obj_t above = object; above != nullptr; above = above->parent) {
    if (above->type == HWLOC_OBJ_BRIDGE) locality.bridges.insert(locality.bridges.begin(), above->gp_index);
  }
  const hwloc_const_cpuset_t nearby = hwloc_get_non_io_ancestor_obj(get(), object)->cpuset;
  for (hwloc_obj_t package : objects(HWLOC_OBJ_PACKAGE)) {
    if (hwloc_bitmap_intersects(package->cpuset, nearby) == 0) continue;
    locality.packages.insert(static_cast<int>(package->logical_index));
  }
  // A GPU's own memory, or a memory expander, can be a NUMA node of the same CPUs. DRAM comes first, so only
  // the first node of any CPU counts.
  IdSet covered;
  for (hwloc_obj_t node : objects(HWLOC_OBJ_NUMANODE)) {
    if (hwloc_bitmap_intersects(node->cpuset, nearby) == 0) continue;
    const IdSet cpus = ids_in(node->cpuset);
    if (covered.contains(*cpus.begin())) continue;
    covered.insert(cpus.begin(), cpus.end());
    locality.numa.insert(static_cast<int>(node->os_index));
  }
  return locality;
}

std::string bus_id_of(hwloc_obj_t pci_device) {
  ensure(pci_device->type == HWLOC_OBJ_PCI_DEVICE, "only a PCI device is asked for its bus id");
  const auto& pci = pci_device->attr->pcidev;
  return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", pci.domain, pci.bus, pci.dev, pci.func);
}

}  // namespace datastage
