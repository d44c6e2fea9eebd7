#include "datastage/topology/rails.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "datastage/sys/error.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// Lanes carry equal shares, so the slowest sets the pace. Half as fast is one generation behind.
constexpr double slowest_useful_ratio = 0.6;

/// A port of unknown rate counts for something, so that more of them beat fewer.
double live_bandwidth(const Port& port) { return port.up ? std::max(port.gbps, 0.001) : 0; }

std::optional<Fabric> best_fabric(const std::vector<Port>& ports, bool tcp_only) {
  std::map<Fabric, double> bandwidth;
  for (const Port& port : ports) {
    const bool eligible = port.fabric == Fabric::ethernet || (is_rdma(port.fabric) && !tcp_only);
    if (eligible && port.up) bandwidth[port.fabric] += live_bandwidth(port);
  }
  const auto best = std::ranges::max_element(bandwidth, {}, [](const auto& entry) {
    return std::pair{is_rdma(entry.first), entry.second};
  });
  return best == bandwidth.end() ? std::nullopt : std::optional{best->first};
}

/// Where every GPU has a NIC beside it and few NICs are elsewhere, those few serve storage or management.
void keep_compute_ports(std::vector<Port>& ports, const std::vector<GpuSlot>& gpus) {
  for (const Distance reach : {Distance::pcie_switch, Distance::host_bridge}) {
    const auto beside = [&](const Port& port, const GpuSlot& gpu) {
      return distance_between(port.place, gpu.place) <= reach;
    };
    const auto apart = [&](const Port& port) {
      return std::ranges::none_of(gpus, [&](const GpuSlot& gpu) { return beside(port, gpu); });
    };
    const bool every_gpu_served = std::ranges::all_of(gpus, [&](const GpuSlot& gpu) {
      return std::ranges::any_of(ports, [&](const Port& port) { return beside(port, gpu); });
    });
    double balance = 0;
    for (const Port& port : ports) balance += (apart(port) ? -1 : 1) * live_bandwidth(port);
    if (every_gpu_served && balance > 0) {
      std::erase_if(ports, apart);
      return;
    }
  }
}

/// Keeps the InfiniBand subnet that has more bandwidth than all others together, if there is one.
void keep_main_subnet(std::vector<Port>& ports) {
  std::map<std::string, double> bandwidth;
  double total = 0;
  for (const Port& port : ports) {
    bandwidth[port.subnet] += live_bandwidth(port);
    total += live_bandwidth(port);
  }
  const auto main = std::ranges::max_element(bandwidth, {}, [](const auto& entry) { return entry.second; });
  if (2 * main->second <= total) return;
  std::erase_if(ports, [&](const Port& port) { return port.up && port.subnet != main->first; });
}

/// An IP network identifies its rail best; PCI addresses are the same on all nodes of a kind.
void sort_by_wiring(std::vector<Port>& ports) {
  std::ranges::sort(ports, {}, [](const Port& port) {
    const std::string network = port.fabric == Fabric::ethernet ? port.subnet : "";
    return std::tuple{network, port.bus_id, port.number, port.device.size(), port.device};
  });
}

void explain_omissions(const Machine& machine, Rails& rails) {
  const std::vector<Port> used = rails.usable();
  for (const Port& port : machine.ports) {
    const bool same_fabric = !used.empty() && port.fabric == used.front().fabric;
    const auto rail =
        std::ranges::find(rails.all, port.name(), [](const Rail& it) { return it.port.name(); });
    if ((!same_fabric && !is_rdma(port.fabric)) || (rail != rails.all.end() && rail->usable)) continue;
    const std::string reason = !port.up                  ? "is down"
                               : !same_fabric            ? fmt::format("is {}", name_of(port.fabric))
                               : rail != rails.all.end() ? fmt::format("runs at only {:g} Gb/s", port.gbps)
                                                         : "is not on the compute network";
    rails.notes.push_back(fmt::format("{} {}, and is not used", escaped(port.name()), reason));
  }
}

}  // namespace

std::vector<Port> Rails::usable() const {
  std::vector<Port> ports;
  for (const Rail& rail : all) {
    if (rail.usable) ports.push_back(rail.port);
  }
  return ports;
}

bool Rails::separate() const {
  const std::vector<Port> ports = usable();
  return std::ranges::any_of(ports, [&](const Port& port) { return port.subnet != ports.front().subnet; });
}

Rails choose_rails(const Machine& machine, bool tcp_only) {
  Rails rails;
  if (const auto fabric = best_fabric(machine.ports, tcp_only)) {
    std::vector<Port> ports = machine.ports;
    std::erase_if(ports, [&](const Port& port) { return port.fabric != fabric; });
    // Tunnels and the bridges of containers claim rates that no wire backs.
    if (std::ranges::any_of(ports, [](const Port& port) { return port.up && !port.bus_id.empty(); })) {
      std::erase_if(ports, [](const Port& port) { return port.bus_id.empty(); });
    }
    keep_compute_ports(ports, machine.gpus);
    if (fabric == Fabric::infiniband || fabric == Fabric::omnipath) keep_main_subnet(ports);
    sort_by_wiring(ports);
    const double fastest = live_bandwidth(std::ranges::max(ports, {}, live_bandwidth));
    for (const Port& port : ports) {
      rails.all.push_back({port, live_bandwidth(port) >= slowest_useful_ratio * fastest});
    }
  }
  explain_omissions(machine, rails);
  return rails;
}

Rails named_rails(const Machine& machine, std::string_view list) {
  const auto refuse = [&](std::string_view why) {
    std::string known;
    for (const Port& port : machine.ports) {
      known += fmt::format(" {}{}", port.name(), port.up ? "" : "(down)");
    }
    return Error{Exit::usage,
                 fmt::format("--nics {}: {}; this node has{}", quote(list), why, escaped(known))};
  };
  if (split(list, ", \t\r\n").empty()) throw refuse("the list is empty");
  Rails rails;
  std::set<std::string> seen;
  for (const std::string_view word : split(list, ", \t\r\n")) {
    const auto meant = [&](const Port& port) { return port.answers_to(word); };
    if (std::ranges::none_of(machine.ports, meant)) throw refuse(fmt::format("no NIC is {}", quote(word)));
    for (const Port& port : machine.ports) {
      if (!meant(port) || !seen.insert(port.name()).second) continue;
      rails.all.push_back({port, port.up});
      if (!port.up) rails.notes.push_back(fmt::format("{} is down, and is not used", escaped(port.name())));
    }
  }
  const std::vector<Port> live = rails.usable();
  if (live.empty()) throw refuse("no live port is named");
  if (std::ranges::any_of(live, [&](const Port& port) { return port.fabric != live.front().fabric; })) {
    throw refuse("these NICs are on different kinds of fabric");
  }
  return rails;
}

}  // namespace datastage
