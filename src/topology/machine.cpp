#include "datastage/topology/machine.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <iterator>

#include "datastage/sys/text.hpp"

namespace datastage {

std::string format_ids(const IdSet& ids) {
  std::string text;
  for (const int id : ids) {
    if (!ids.contains(id - 1)) {
      text += fmt::format("{}{}", text.empty() ? "" : ",", id);
    } else if (!ids.contains(id + 1)) {
      text += fmt::format("-{}", id);
    }
  }
  return text;
}

std::optional<IdSet> parse_ids(std::string_view text) {
  constexpr std::uint64_t highest_id = 65535;
  IdSet ids;
  for (const std::string_view range : split(trimmed(text), ",")) {
    const std::size_t dash = range.find('-');
    const auto first = parse_number(range.substr(0, dash));
    const auto last = dash == std::string_view::npos ? first : parse_number(range.substr(dash + 1));
    if (!first || !last || *first > *last || *last > highest_id) return std::nullopt;
    for (std::uint64_t id = *first; id <= *last; ++id) ids.insert(static_cast<int>(id));
  }
  return ids.empty() ? std::nullopt : std::optional{ids};
}

IdSet intersection(const IdSet& left, const IdSet& right) {
  IdSet both;
  std::ranges::set_intersection(left, right, std::inserter(both, both.end()));
  return both;
}

Distance distance_between(const Locality& left, const Locality& right) {
  if (left.numa.empty() || right.numa.empty()) return Distance::unknown;
  // Only a switch lets two devices share a root port.
  const auto shared = std::ranges::mismatch(left.bridges, right.bridges).in1 - left.bridges.begin();
  if (shared > 0) return shared > 1 ? Distance::pcie_switch : Distance::host_bridge;
  if (left.numa == right.numa) return Distance::numa_node;
  return left.packages.size() == 1 && left.packages == right.packages ? Distance::package : Distance::machine;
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

std::string Port::card() const { return bus_id.empty() ? device : bus_id.substr(0, bus_id.find('.')); }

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
  Distance farthest = ports.empty() ? Distance::unknown : Distance::pcie_switch;
  for (const Port& port : ports) farthest = std::max(farthest, distance_between(from, port.place));
  return farthest;
}

void Machine::confine_to(const IdSet& allowed) {
  for (Core& core : cores) core.cpus = intersection(core.cpus, allowed);
  std::erase_if(cores, [](const Core& core) { return core.cpus.empty(); });
}

Locality Machine::place_of(const IdSet& cpus) const {
  Locality place;
  for (const Core& core : cores) {
    if (intersection(core.cpus, cpus).empty()) continue;
    place.packages.insert(core.place.packages.begin(), core.place.packages.end());
    place.numa.insert(core.place.numa.begin(), core.place.numa.end());
  }
  return place;
}

IdSet Machine::cpus() const {
  IdSet all;
  for (const Core& core : cores) all.insert(core.cpus.begin(), core.cpus.end());
  return all;
}

}  // namespace datastage
