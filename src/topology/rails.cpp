#include "datastage/topology/rails.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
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
  if (bandwidth.empty()) return std::nullopt;
  const auto rdma_then_bandwidth = [](const auto& fabric_and_gbps) {
    const auto& [fabric, gbps] = fabric_and_gbps;
    return std::pair{is_rdma(fabric), gbps};
  };
  return std::ranges::max_element(bandwidth, {}, rdma_then_bandwidth)->first;
}

/// Tunnels and the bridges of containers claim rates that no link backs, so they yield to any real NIC.
void keep_physical_ports(std::vector<Port>& ports) {
  const bool has_real_nic =
      std::ranges::any_of(ports, [](const Port& port) { return port.up && port.is_on_pci(); });
  if (has_real_nic) std::erase_if(ports, [](const Port& port) { return !port.is_on_pci(); });
}

/// Where every GPU has a NIC beside it and few NICs are elsewhere, those few serve storage or management.
void keep_compute_ports(std::vector<Port>& ports, const std::vector<GpuDevice>& gpus) {
  for (const Distance reach : {Distance::pcie_switch, Distance::host_bridge}) {
    const auto beside = [&](const Port& port, const GpuDevice& gpu) {
      return distance_between(port.locality, gpu.locality) <= reach;
    };
    const auto has_no_gpu = [&](const Port& port) {
      return std::ranges::none_of(gpus, [&](const GpuDevice& gpu) { return beside(port, gpu); });
    };
    const auto has_port = [&](const GpuDevice& gpu) {
      return std::ranges::any_of(ports, [&](const Port& port) { return beside(port, gpu); });
    };
    double gbps_beside_gpus = 0;
    double gbps_elsewhere = 0;
    for (const Port& port : ports) {
      if (has_no_gpu(port)) {
        gbps_elsewhere += live_bandwidth(port);
      } else {
        gbps_beside_gpus += live_bandwidth(port);
      }
    }
    if (std::ranges::all_of(gpus, has_port) && gbps_beside_gpus > gbps_elsewhere) {
      std::erase_if(ports, has_no_gpu);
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
  const auto main = std::ranges::max_element(bandwidth, {}, [](const auto& subnet) { return subnet.second; });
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

bool is_rail(const Port& port, const Rails& rails) {
  return std::ranges::any_of(rails.all, [&](const Rail& rail) { return rail.port.name() == port.name(); });
}

std::string unused_port_note(const Port& port, std::string_view reason) {
  return fmt::format("{} {}, and is not used", escaped(port.name()), reason);
}

/// Empty for a port that is used, and for an interface that nobody would expect to be.
std::optional<std::string> why_unused(const Port& port, const Rails& rails) {
  const std::vector<Port> used = rails.usable();
  if (std::ranges::count(used, port.name(), &Port::name) > 0) return std::nullopt;
  const bool same_fabric = !used.empty() && port.fabric == used.front().fabric;
  if (!same_fabric && !is_rdma(port.fabric)) return std::nullopt;

  if (!port.up) return "is down";
  if (!same_fabric) return fmt::format("is {}", name_of(port.fabric));
  if (is_rail(port, rails)) return fmt::format("runs at only {:g} Gb/s", port.gbps);
  return "is not on the compute network";
}

void note_unused_ports(Rails& rails, const std::vector<Port>& ports) {
  for (const Port& port : ports) {
    const auto reason = why_unused(port, rails);
    if (reason) rails.notes.push_back(unused_port_note(port, *reason));
  }
}

Error bad_nic_list(const Machine& machine, std::string_view list, std::string_view why) {
  std::string known;
  for (const Port& port : machine.ports) known += fmt::format(" {}{}", port.name(), port.up ? "" : "(down)");
  return Error{Exit::usage, fmt::format("--nics {}: {}; this node has{}", quote(list), why, escaped(known))};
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
    keep_physical_ports(ports);
    keep_compute_ports(ports, machine.gpus);
    if (fabric == Fabric::infiniband || fabric == Fabric::omnipath) keep_main_subnet(ports);
    sort_by_wiring(ports);
    const double fastest = live_bandwidth(std::ranges::max(ports, {}, live_bandwidth));
    for (const Port& port : ports) {
      rails.all.push_back({.port = port, .usable = live_bandwidth(port) >= slowest_useful_ratio * fastest});
    }
  }
  note_unused_ports(rails, machine.ports);
  return rails;
}

Rails named_rails(const Machine& machine, std::string_view list) {
  const auto refuse = [&](std::string_view why) { return bad_nic_list(machine, list, why); };
  const std::vector<std::string_view> words = split(list, ", \t\r\n");
  if (words.empty()) throw refuse("the list is empty");
  Rails rails{.are_named = true};
  for (const std::string_view word : words) {
    const auto meant = [&](const Port& port) { return port.answers_to(word); };
    if (std::ranges::none_of(machine.ports, meant)) throw refuse(fmt::format("no NIC is {}", quote(word)));
    for (const Port& port : machine.ports) {
      if (!meant(port) || is_rail(port, rails)) continue;
      rails.all.push_back({.port = port, .usable = port.up});
      if (!port.up) rails.notes.push_back(unused_port_note(port, "is down"));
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
