#include "datastage/topology/planner.hpp"

#include <algorithm>
#include <map>

#include "datastage/sys/assert.hpp"
#include "datastage/topology/matching.hpp"

namespace datastage {
namespace {

/// Distance as a cost, refined by depth among nested switches. It is well above `same_card_cost`.
int distance_cost(const Locality& left, const Locality& right) {
  const int distance = static_cast<int>(distance_between(left, right));
  return 100 * (1 + distance) - static_cast<int>(shared_bridges(left, right));
}

constexpr int home_port_cost = 1;
constexpr int same_card_cost = 2;
/// For a port that a rank would not have on a healthy node. It is above every distance_cost().
constexpr int moving_cost = 1000;

/// What each rail costs `rank`. Without a GPU to be near, ranks settle at even intervals along the rails.
std::vector<int> rail_costs(const std::vector<RankBinding>& plan, std::size_t rank, const Rails& rails) {
  const std::size_t home_index = (2 * rank + 1) * rails.all.size() / (2 * plan.size());
  const Port& home = rails.all[home_index].port;
  const auto& gpu = plan[rank].gpu;
  std::vector<int> costs;
  for (const Rail& rail : rails.all) {
    if (gpu) {
      costs.push_back(distance_cost(gpu->locality, rail.port.locality));
    } else if (&rail.port == &home) {
      costs.push_back(home_port_cost);
    } else if (rail.port.card() == home.card()) {
      costs.push_back(same_card_cost);
    } else {
      costs.push_back(distance_cost(home.locality, rail.port.locality));
    }
  }
  return costs;
}

/// Matches all rails as if the node were healthy, then the usable ones, moving only the ranks that must. The
/// result has indexes into Rails::usable().
Matching match_usable_rails(const std::vector<RankBinding>& plan, const Rails& rails) {
  MatchCosts costs;
  for (std::size_t rank = 0; rank < plan.size(); ++rank) costs.push_back(rail_costs(plan, rank, rails));
  std::vector<std::string> cards;
  for (const Rail& rail : rails.all) cards.push_back(rail.port.card());
  const Matching healthy = match_devices(costs, cards);

  MatchCosts usable_costs(plan.size());
  std::vector<std::string> usable_cards;
  for (std::size_t rail = 0; rail < rails.all.size(); ++rail) {
    if (!rails.all[rail].usable) continue;
    usable_cards.push_back(cards[rail]);
    for (std::size_t rank = 0; rank < plan.size(); ++rank) {
      const bool moves = std::ranges::count(healthy[rank], rail) == 0;
      usable_costs[rank].push_back(costs[rank][rail] + (moves ? moving_cost : 0));
    }
  }
  return match_devices(usable_costs, usable_cards);
}

void assign_ports(std::vector<RankBinding>& plan, const Rails& rails) {
  if (rails.all.empty()) return;
  const std::vector<Port> usable = rails.usable();
  Matching matching = match_usable_rails(plan, rails);
  for (std::size_t rank = 0; rank < plan.size(); ++rank) {
    const auto& gpu = plan[rank].gpu;
    const auto nearest_first = [&](std::size_t port) {
      const int cost = gpu ? distance_cost(gpu->locality, usable[port].locality) : 0;
      return std::pair{cost, port};
    };
    std::ranges::sort(matching[rank], {}, nearest_first);
    for (const std::size_t port : matching[rank]) plan[rank].ports.push_back(usable[port]);
  }
}

void assign_gpus_by_rank(std::vector<RankBinding>& plan, const std::vector<GpuDevice>& gpus) {
  if (gpus.empty()) return;
  for (std::size_t rank = 0; rank < plan.size(); ++rank) {
    plan[rank].gpu = gpus[gpu_index_of_rank(rank, plan.size(), gpus.size())];
  }
}

/// Gives each rank the GPU nearest to its NIC that leaves the GPUs evenly shared.
void assign_gpus_near_ports(std::vector<RankBinding>& plan, const std::vector<GpuDevice>& gpus) {
  MatchCosts costs(plan.size());
  std::vector<std::string> cards;
  for (const GpuDevice& gpu : gpus) {
    cards.push_back(gpu.bus_id);
    for (std::size_t rank = 0; rank < plan.size(); ++rank) {
      const auto& ports = plan[rank].ports;
      costs[rank].push_back(ports.empty() ? 0 : distance_cost(gpu.locality, ports.front().locality));
    }
  }
  const Matching matching = match_devices(costs, cards);
  for (std::size_t rank = 0; rank < plan.size(); ++rank) {
    if (!matching[rank].empty()) plan[rank].gpu = gpus[matching[rank].front()];
  }
}

/// Indexes into Machine::cores.
using CoreList = std::vector<std::size_t>;

/// Every core is within reach of a virtual device.
bool is_within(Distance reach, const Locality& core, const Locality& device) {
  if (reach == Distance::machine || device.numa.empty()) return true;
  if (reach == Distance::package && intersects(core.packages, device.packages)) return true;
  return intersects(core.numa, device.numa);
}

/// Those within reach of any of the devices, or all if there is no device.
CoreList cores_within(Distance reach, const Machine& machine, const std::vector<Locality>& devices) {
  CoreList cores;
  for (std::size_t core = 0; core < machine.cores.size(); ++core) {
    const auto reaches = [&](const Locality& device) {
      return is_within(reach, machine.cores[core].locality, device);
    };
    if (devices.empty() || std::ranges::any_of(devices, reaches)) cores.push_back(core);
  }
  return cores;
}

std::vector<Locality> devices_to_be_near(const RankBinding& rank, Near near) {
  if (near == Near::gpu && rank.gpu) return {rank.gpu->locality};
  std::vector<Locality> devices;
  for (const Port& port : rank.ports) devices.push_back(port.locality);
  return devices;
}

/// A rank makes do with half of its fair share of the machine, but with a whole core if there is one for
/// each.
double cores_needed_per_rank(const Machine& machine, const BindingGoal& goal) {
  const double fair_share = static_cast<double>(machine.cores.size()) / goal.ranks;
  const double enough = fair_share >= 1 ? std::max(1.0, fair_share / 2) : fair_share / 2;
  return std::min(goal.cores_wanted, enough);
}

/// The cores around each rank's devices: their NUMA nodes or, where those are crowded, package or machine.
std::vector<CoreList> nearby_cores(const Machine& machine, const std::vector<RankBinding>& plan,
                                   const BindingGoal& goal) {
  const double needed = cores_needed_per_rank(machine, goal);
  std::vector<CoreList> lists(plan.size());
  for (const Distance reach : {Distance::numa_node, Distance::package, Distance::machine}) {
    const std::vector<CoreList> before = lists;
    for (std::size_t rank = 0; rank < plan.size(); ++rank) {
      const auto sharers = static_cast<double>(std::ranges::count(before, before[rank]));
      if (static_cast<double>(before[rank].size()) >= needed * sharers) continue;
      lists[rank] = cores_within(reach, machine, devices_to_be_near(plan[rank], goal.near));
    }
  }
  return lists;
}

/// One of `parts` even parts. Each has a core, even if they must overlap for that.
CoreList part_of_cores(const CoreList& cores, std::size_t part, std::size_t parts) {
  const auto first = static_cast<std::ptrdiff_t>(part * cores.size() / parts);
  const auto last = static_cast<std::ptrdiff_t>((part + 1) * cores.size() / parts);
  return {cores.begin() + first, cores.begin() + std::max(last, first + 1)};
}

/// Divides each list among the ranks that have it, the shortest list first.
void make_exclusive(std::vector<CoreList>& lists) {
  std::map<std::pair<std::size_t, CoreList>, std::vector<std::size_t>> ranks_by_list;
  for (std::size_t rank = 0; rank < lists.size(); ++rank) {
    ranks_by_list[{lists[rank].size(), lists[rank]}].push_back(rank);
  }
  std::set<std::size_t> taken;
  for (const auto& [size_and_list, ranks] : ranks_by_list) {
    const CoreList& list = size_and_list.second;
    if (list.empty()) continue;
    CoreList available = list;
    std::erase_if(available, [&](std::size_t core) { return taken.contains(core); });
    if (available.size() < ranks.size()) available = list;
    taken.insert(available.begin(), available.end());
    for (std::size_t part = 0; part < ranks.size(); ++part) {
      lists[ranks[part]] = part_of_cores(available, part, ranks.size());
    }
  }
}

void assign_cpus(std::vector<RankBinding>& plan, const Machine& machine, const BindingGoal& goal) {
  std::vector<CoreList> lists = nearby_cores(machine, plan, goal);
  if (goal.share != CpuShare::node) make_exclusive(lists);
  for (std::size_t rank = 0; rank < plan.size(); ++rank) {
    for (const std::size_t index : lists[rank]) {
      const Core& core = machine.cores[index];
      if (goal.share == CpuShare::exclusive_nosmt) {
        plan[rank].cpus.insert(*core.cpus.begin());
      } else {
        plan[rank].cpus.insert(core.cpus.begin(), core.cpus.end());
      }
      plan[rank].numa.insert(core.locality.numa.begin(), core.locality.numa.end());
    }
  }
}

}  // namespace

std::vector<RankBinding> plan_binding(const Machine& machine, const Rails& rails, const BindingGoal& goal) {
  ensure(goal.ranks > 0, "a binding plan has a rank");
  std::vector<RankBinding> plan(goal.ranks);
  if (goal.near == Near::gpu) {
    assign_gpus_by_rank(plan, machine.gpus);
    assign_ports(plan, rails);
  } else {
    assign_ports(plan, rails);
    assign_gpus_near_ports(plan, machine.gpus);
  }
  assign_cpus(plan, machine, goal);
  return plan;
}

std::size_t gpu_index_of_rank(std::size_t rank, std::size_t ranks, std::size_t gpus) {
  return rank * gpus / std::max(gpus, ranks);
}

std::vector<GpuDevice> gpus_by_distance(const Machine& machine, const Locality& from) {
  std::vector<GpuDevice> gpus = machine.gpus;
  std::ranges::sort(gpus, {}, [&](const GpuDevice& gpu) {
    return std::pair{distance_cost(gpu.locality, from), gpu.bus_id};
  });
  return gpus;
}

}  // namespace datastage
