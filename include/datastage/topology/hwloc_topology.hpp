#pragma once

#include <hwloc.h>

#include <cstdint>
#include <string>
#include <vector>

#include "datastage/sys/handle.hpp"
#include "datastage/topology/machine.hpp"

namespace datastage {

enum class PciScan : std::uint8_t { skip, read };

/// A loaded topology of hwloc. It includes the CPUs that the job may not use.
class HwlocTopology {
 public:
  /// Call it before any thread starts, since it changes the environment for a moment. Destroy it before MPI
  /// starts: it is loaded without plugins, and hwloc loads none for others while any topology lives.
  [[nodiscard]] static HwlocTopology of_this_node(PciScan scan);
  /// From `lstopo FILE.xml`. Throws Error with Exit::usage.
  [[nodiscard]] static HwlocTopology from_xml(const std::string& path);

  [[nodiscard]] hwloc_topology_t get() const { return handle_.get(); }
  [[nodiscard]] std::vector<hwloc_obj_t> objects(hwloc_obj_type_t type) const;
  [[nodiscard]] Locality locality_of(hwloc_obj_t object) const;

 private:
  HwlocTopology();

  Handle<hwloc_topology, hwloc_topology_destroy> handle_;
};

/// "0000:03:00.1"
[[nodiscard]] std::string bus_id_of(hwloc_obj_t pci_device);

}  // namespace datastage
