#include "datastage/topology/machine.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "datastage/sys/text.hpp"

namespace datastage {

std::size_t shared_bridges(const Locality& left, const Locality& right) {
  const auto first_different = std::ranges::mismatch(left.bridges, right.bridges).in1;
  return first_different - left.bridges.begin();
}

Distance distance_between(const Locality& left, const Locality& right) {
  if (left.numa.empty() || right.numa.empty()) return Distance::unknown;
  // The first bridge is the host bridge and the second a root port, which only a switch lets two devices
  // share.
  const std::size_t bridges = shared_bridges(left, right);
  if (bridges >= 2) return Distance::pcie_switch;
  if (bridges == 1) return Distance::host_bridge;
  if (left.numa == right.numa) return Distance::numa_node;
  if (left.packages.size() == 1 && left.packages == right.packages) return Distance::package;
  return Distance::machine;
}

std::string_view name_of(Distance distance) {
  constexpr std::array names{"PCIe switch", "host bridge", "NUMA node", "package", "machine", "unknown"};
  return names.at(static_cast<std::size_t>(distance));
}

std::string_view name_of(Fabric fabric) {
  constexpr std::array names{"InfiniBand", "Slingshot", "Omni-Path", "EFA", "RoCE", "Ethernet", "loopback"};
  return names.at(static_cast<std::size_t>(fabric));
}

std::string Port::name() const { return number == 0 ? device : fmt::format("{}:{}", device, number); }

std::string Port::card() const { return is_on_pci() ? bus_id.substr(0, bus_id.find('.')) : device; }

bool Port::answers_to(std::string_view word) const {
  const std::string typed = lower(word);
  return typed == lower(device) || typed == lower(name()) ||
         (fabric == Fabric::slingshot && typed == lower(interface));
}

std::vector<std::string> port_names(const std::vector<Port>& ports) {
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const Port& port : ports) names.push_back(escaped(port.name()));
  return names;
}

Distance farthest_port(const Locality& from, const std::vector<Port>& ports) {
  if (ports.empty()) return Distance::unknown;
  Distance farthest = Distance::pcie_switch;
  for (const Port& port : ports) farthest = std::max(farthest, distance_between(from, port.locality));
  return farthest;
}

void Machine::confine_to(const IdSet& allowed) {
  for (Core& core : cores) core.cpus = intersection(core.cpus, allowed);
  std::erase_if(cores, [](const Core& core) { return core.cpus.empty(); });
}

Locality Machine::locality_of(const IdSet& cpus) const {
  Locality locality;
  for (const Core& core : cores) {
    if (!intersects(core.cpus, cpus)) continue;
    locality.packages.insert(core.locality.packages.begin(), core.locality.packages.end());
    locality.numa.insert(core.locality.numa.begin(), core.locality.numa.end());
  }
  return locality;
}

IdSet Machine::cpus() const {
  IdSet all;
  for (const Core& core : cores) all.insert(core.cpus.begin(), core.cpus.end());
  return all;
}

}  // namespace datastage
