#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

// One node's hardware as plain values: all that the planner knows.

namespace datastage {

/// CPUs or NUMA nodes, as the kernel numbers them.
using IdSet = std::set<int>;

/// "0-3,8"
[[nodiscard]] std::string format_ids(const IdSet& ids);
[[nodiscard]] std::optional<IdSet> parse_ids(std::string_view text);
[[nodiscard]] IdSet intersection(const IdSet& left, const IdSet& right);

/// Where a device, or a set of CPUs, is. All empty for a virtual device.
struct Locality {
  IdSet packages;
  IdSet numa;
  std::vector<std::uint64_t> bridges;  ///< From the host bridge down, through root port and switches.
};

/// The smallest part of the machine that holds two places.
enum class Distance : std::uint8_t { pcie_switch, host_bridge, numa_node, package, machine, unknown };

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
  std::string interface;  ///< The network interface on the same wire, if any.
  std::string bus_id;     ///< "0000:03:00.1"; empty for a virtual device.
  Locality place;

  /// "mlx5_0:1" or "eth0"
  [[nodiscard]] std::string name() const;
  /// Equal for the ports of one card.
  [[nodiscard]] std::string card() const;
  /// Whether a user who types `word` means this port.
  [[nodiscard]] bool answers_to(std::string_view word) const;
};

/// Safe to print.
[[nodiscard]] std::vector<std::string> port_names(const std::vector<Port>& ports);
[[nodiscard]] Distance farthest_port(const Locality& from, const std::vector<Port>& ports);

struct GpuSlot {
  std::string bus_id;
  Locality place;
};

struct Core {
  IdSet cpus;  ///< Its hardware threads.
  Locality place;
};

struct Machine {
  std::vector<Core> cores;  ///< Only what the job may use, neighbours together.
  std::vector<Port> ports;
  std::vector<GpuSlot> gpus;  ///< In PCI order.

  /// Drops every CPU that is not `allowed`.
  void confine_to(const IdSet& allowed);
  [[nodiscard]] Locality place_of(const IdSet& cpus) const;
  [[nodiscard]] IdSet cpus() const;
};

}  // namespace datastage
