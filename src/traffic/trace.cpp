#include <fmt/core.h>

#include <algorithm>

#include "datastage/sys/table.hpp"
#include "datastage/sys/text.hpp"
#include "datastage/traffic/verdict.hpp"

namespace datastage {
namespace {

std::string comma_list(const std::vector<std::string>& names) {
  return names.empty() ? "" : format_list(names);
}

std::string suspect_of(const Binding& binding, const std::vector<Port>& planned,
                       const std::vector<Port>& moved) {
  if (!binding.unbound.empty()) return binding.unbound;
  if (!binding.kept.empty()) return format_list(binding.kept, " and ") + " was already set";
  if (binding.planned == port_names(moved) && binding.named) return "--nics leaves it out";
  const auto one_network = [&](const Port& port) {
    return !planned.empty() && port.fabric == Fabric::ethernet && port.name() != planned.front().name() &&
           port.subnet == planned.front().subnet;
  };
  if (std::ranges::any_of(moved, one_network)) {
    return "these NICs share an IP subnet, so the kernel picks one for all; they need routing by source "
           "address";
  }
  if (binding.settings.empty()) return "datastage found nothing to tell this MPI";
  return fmt::format("this MPI ignores {}; with Open MPI, try --mca pml ucx", binding.settings.front());
}

}  // namespace

RankCheck trace_traffic(const Binding& binding, const std::vector<PortTraffic>& ports,
                        std::uint64_t expected_bytes) {
  const auto is_planned = [&](const Port& port) {
    return std::ranges::count(binding.planned, escaped(port.name())) > 0;
  };
  const auto both_ways = [](const PortTraffic& it) {
    return it.bytes ? static_cast<double>(it.bytes->tx + it.bytes->rx) : 0;
  };
  const double expected = 2 * static_cast<double>(expected_bytes);
  std::vector<Port> planned;
  double on_planned = 0;
  for (const PortTraffic& it : ports) {
    if (!is_planned(it.port)) continue;
    planned.push_back(it.port);
    on_planned += both_ways(it);
  }
  // Once the planned NICs account for the traffic, whatever the others carry is someone else's.
  const bool accounted_for = on_planned >= 0.85 * expected;
  const double noticeable = 0.1 * expected / static_cast<double>(std::max<std::size_t>(planned.size(), 1));
  std::vector<Port> moved;
  std::vector<Port> unread;
  double seen = 0;
  for (const PortTraffic& it : ports) {
    if (both_ways(it) >= noticeable && (is_planned(it.port) || !accounted_for)) moved.push_back(it.port);
    if (!it.bytes) unread.push_back(it.port);
    seen += both_ways(it);
  }
  // A planned NIC that cannot be read may have had the traffic, while another carried someone else's.
  const bool blind = !accounted_for && (seen < 0.85 * expected || std::ranges::any_of(unread, is_planned));
  std::ranges::sort(moved, {}, [&](const Port& port) {
    return std::pair{std::ranges::find(binding.planned, port.name()) - binding.planned.begin(), port.name()};
  });
  std::vector<Port> astray = moved;
  std::erase_if(astray, is_planned);
  const Locality home = planned.empty() ? Locality{} : planned.front().locality;
  std::string_view apart = astray.empty() ? "same" : name_of(farthest_port(home, astray));
  if (moved.empty()) apart = "-";
  return {.planned = comma_list(binding.planned),
          .good = comma_list(binding.good),
          .moved = comma_list(port_names(moved)),
          .unread = blind ? comma_list(port_names(unread)) : "",
          .suspect = suspect_of(binding, planned, moved),
          .apart = std::string{apart},
          .from_cpus = farthest_port(binding.locality, moved)};
}

}  // namespace datastage
