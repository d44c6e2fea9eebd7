#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "datastage/topology/id_set.hpp"

// One node's hardware as plain values: all that the planner knows.

namespace datastage {

/// Where a device, or a set of CPUs, is. All empty for a virtual device.
struct Locality {
  IdSet packages;
  IdSet numa;
  std::vector<std::uint64_t> bridges;  ///< From the host bridge down, through root port and switches.
};

/// The smallest part of the machine that holds two localities.
enum class Distance : std::uint8_t { pcie_switch, host_bridge, numa_node, package, machine, unknown };

/// How many bridges lie above both.
[[nodiscard]] std::size_t shared_bridges(const Locality& left, const Locality& right);
[[nodiscard]] Distance distance_between(const Locality& left, const Locality& right);
[[nodiscard]] std::string_view name_of(Distance distance);

/// In order of preference, where two offer the same bandwidth.
enum class Fabric : std::uint8_t { infiniband, slingshot, omnipath, efa, roce, ethernet, loopback };

[[nodiscard]] std::string_view name_of(Fabric fabric);
[[nodiscard]] inline bool is_rdma(Fabric fabric) { return fabric < Fabric::ethernet; }

/// One way out of the node. A RoCE card has two for each socket: one for verbs and one for TCP.
struct Port {
  std::string device;  ///< "mlx5_0", "cxi0" or "eth0".
  int number = 0;      ///< From 1 on a verbs device, else 0.
  Fabric fabric = Fabric::ethernet;
  bool up = true;
  double gbps = 0;        ///< 0 if unknown.
  std::string subnet;     ///< An InfiniBand prefix or an IP network in hexadecimal, if known.
  std::string interface;  ///< The network interface on the same link, if any.
  std::string bus_id;     ///< "0000:03:00.1"; empty for a virtual device.
  Locality locality;

  /// "mlx5_0:1" or "eth0"
  [[nodiscard]] std::string name() const;
  /// Equal for the ports of one card.
  [[nodiscard]] std::string card() const;
  [[nodiscard]] bool is_on_pci() const { return !bus_id.empty(); }
  /// Whether a user who types `word` means this port.
  [[nodiscard]] bool answers_to(std::string_view word) const;
};

/// Safe to print.
[[nodiscard]] std::vector<std::string> port_names(const std::vector<Port>& ports);
[[nodiscard]] Distance farthest_port(const Locality& from, const std::vector<Port>& ports);

struct GpuDevice {
  std::string bus_id;
  Locality locality;
};

struct Core {
  IdSet cpus;  ///< Its hardware threads.
  Locality locality;
};

struct Machine {
  std::vector<Core> cores;  ///< Only what the job may use, neighbours together.
  std::vector<Port> ports;
  std::vector<GpuDevice> gpus;  ///< In PCI order.

  /// Drops every CPU that is not `allowed`.
  void confine_to(const IdSet& allowed);
  [[nodiscard]] Locality locality_of(const IdSet& cpus) const;
  [[nodiscard]] IdSet cpus() const;
};

}  // namespace datastage
