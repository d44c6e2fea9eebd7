#pragma once

#include <string>
#include <vector>

#include "datastage/topology/hwloc_topology.hpp"
#include "datastage/topology/machine.hpp"

namespace datastage {

/// Reading the PCI tree is slow, and ranks do it one at a time. With `near_nics` it is skipped, GPUs and all,
/// where it could not change the binding: no port is a PCI device, or only one is and memory is uniform.
enum class Devices : std::uint8_t { all, near_nics };

/// A machine, and the topology that it was read from, through which a process binds itself.
struct Discovery {
  HwlocTopology topology;
  Machine machine;
};

[[nodiscard]] bool has_one_numa_node();

/// This node, with the CPUs that this process may run on. Call it before any thread starts.
[[nodiscard]] Discovery discover_machine(Devices wanted);
/// The node that `lstopo FILE.xml` described.
[[nodiscard]] Discovery load_machine(const std::string& xml_path);

/// This node's ports, from libibverbs and the kernel and in their order, without their localities.
[[nodiscard]] std::vector<Port> discover_ports();
/// The ports in an export. It has no link rates, so the PCIe link's stands in, and a port whose state it
/// lacks counts as up.
[[nodiscard]] std::vector<Port> exported_ports(const HwlocTopology& topology);

/// PCI vendors that identify a fabric or a GPU.
namespace pci_vendor {
constexpr unsigned amazon = 0x1d0f;
constexpr unsigned amd = 0x1002;
constexpr unsigned chelsio = 0x1425;
constexpr unsigned cray = 0x17db;
constexpr unsigned intel = 0x8086;
constexpr unsigned nvidia = 0x10de;
}  // namespace pci_vendor

}  // namespace datastage
