#include "datastage/topology/planner.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <tuple>

namespace datastage {
namespace {

/// Distance, refined by depth among nested switches. Positive, and lower is nearer.
int remoteness(const Locality& left, const Locality& right) {
  const auto shared = std::ranges::mismatch(left.bridges, right.bridges).in1 - left.bridges.begin();
  return 100 * (1 + static_cast<int>(distance_between(left, right))) - static_cast<int>(shared);
}

/// By rank, then by device. Lower is better.
using Costs = std::vector<std::vector<int>>;
/// By rank: the indexes of its devices.
using Hands = std::vector<std::vector<std::size_t>>;

/// Links ranks and devices, the cheapest links first, until none of either is left out. Those of the smaller
/// side get one link each, then their even share, then the remainder. Ties go to the least contested card.
Hands deal_devices(const Costs& costs, const std::vector<std::string>& cards) {
  const std::size_t ranks = costs.size();
  const std::size_t devices = cards.size();
  Hands hands(ranks);
  if (devices == 0) return hands;
  const auto rivals = [&](std::size_t rank, std::size_t device) {
    std::ptrdiff_t count = 0;
    for (std::size_t other = 0; other < ranks; ++other) {
      if (other == rank) continue;
      count += std::ranges::count(hands[other], cards[device], [&](std::size_t held) { return cards[held]; });
    }
    return count;
  };
  const std::size_t fewer = std::min(ranks, devices);
  const std::size_t links = std::max(ranks, devices);
  std::vector<std::size_t> load(devices);
  for (std::size_t link = 0; link < links; ++link) {
    const bool remainder = link >= links - links % fewer;
    const std::size_t quota = link < fewer && ranks < devices ? 1 : links / fewer + (remainder ? 1 : 0);
    const bool contested = ranks < devices || remainder;  // Otherwise every device fills up anyway.
    std::tuple best{std::numeric_limits<int>::max(), std::ptrdiff_t{0}, ranks, devices};
    for (std::size_t rank = 0; rank < ranks; ++rank) {
      if (hands[rank].size() >= (ranks < devices ? quota : 1)) continue;
      for (std::size_t device = 0; device < devices; ++device) {
        if (load[device] >= (ranks < devices ? 1 : quota) || costs[rank][device] > std::get<0>(best)) {
          continue;
        }
        best = std::min(best, {costs[rank][device], contested ? rivals(rank, device) : 0, rank, device});
      }
    }
    const auto [cost, contest, rank, device] = best;
    hands[rank].push_back(device);
    ++load[device];
  }
  return hands;
}

/// Deals out all rails as if the node were healthy, then the usable ones, moving only the ranks that must.
void assign_ports(std::vector<RankBinding>& plan, const Rails& rails) {
  if (rails.all.empty()) return;
  Costs costs(plan.size());
  std::vector<std::string> cards;
  cards.reserve(rails.all.size());
  for (const Rail& rail : rails.all) cards.push_back(rail.port.card());
  for (std::size_t rank = 0; rank < plan.size(); ++rank) {
    // Without a GPU to be near, ranks settle at even intervals along the rails.
    const std::size_t middle = (2 * rank + 1) * rails.all.size() / (2 * plan.size());
    const Port& home = rails.all[middle].port;
    const auto& gpu = plan[rank].gpu;
    for (const Rail& rail : rails.all) {
      costs[rank].push_back(gpu                               ? remoteness(gpu->place, rail.port.place)
                            : &rail.port == &home             ? 1
                            : rail.port.card() == home.card() ? 2
                                                              : remoteness(home.place, rail.port.place));
    }
  }
  const Hands healthy = deal_devices(costs, cards);

  Costs live_costs(plan.size());
  std::vector<std::string> live_cards;
  for (std::size_t rail = 0; rail < rails.all.size(); ++rail) {
    if (!rails.all[rail].usable) continue;
    live_cards.push_back(cards[rail]);
    for (std::size_t rank = 0; rank < plan.size(); ++rank) {
      const int penalty = std::ranges::count(healthy[rank], rail) > 0 ? 0 : 1000;
      live_costs[rank].push_back(costs[rank][rail] + penalty);
    }
  }
  const std::vector<Port> live = rails.usable();
  Hands hands = deal_devices(live_costs, live_cards);
  for (std::size_t rank = 0; rank < plan.size(); ++rank) {
    const auto& gpu = plan[rank].gpu;
    std::ranges::sort(hands[rank], {}, [&](std::size_t port) {
      return std::pair{gpu ? remoteness(gpu->place, live[port].place) : 0, port};
    });
    for (const std::size_t port : hands[rank]) plan[rank].ports.push_back(live[port]);
  }
}

/// Gives each rank the nearest GPU that leaves the GPUs evenly shared.
void assign_gpus(std::vector<RankBinding>& plan, const std::vector<GpuSlot>& gpus) {
  Costs costs(plan.size());
  std::vector<std::string> cards;
  for (const GpuSlot& gpu : gpus) {
    cards.push_back(gpu.bus_id);
    for (std::size_t rank = 0; rank < plan.size(); ++rank) {
      const auto& ports = plan[rank].ports;
      costs[rank].push_back(ports.empty() ? 0 : remoteness(gpu.place, ports.front().place));
    }
  }
  const Hands hands = deal_devices(costs, cards);
  for (std::size_t rank = 0; rank < plan.size(); ++rank) {
    if (!hands[rank].empty()) plan[rank].gpu = gpus[hands[rank].front()];
  }
}

/// Indexes into Machine::cores.
using CoreList = std::vector<std::size_t>;

CoreList cores_within(const Machine& machine, const std::vector<Locality>& places, Distance reach) {
  CoreList cores;
  for (std::size_t core = 0; core < machine.cores.size(); ++core) {
    const Locality& here = machine.cores[core].place;
    const auto near = [&](const Locality& place) {
      return place.numa.empty() || !intersection(here.numa, place.numa).empty() ||
             (reach == Distance::package && !intersection(here.packages, place.packages).empty());
    };
    if (reach == Distance::machine || places.empty() || std::ranges::any_of(places, near)) {
      cores.push_back(core);
    }
  }
  return cores;
}

/// The cores around each rank's devices: their NUMA nodes or, where those are crowded, package or machine.
std::vector<CoreList> nearby_cores(const Machine& machine, const std::vector<RankBinding>& plan,
                                   const BindingGoal& goal) {
  const double fair = static_cast<double>(machine.cores.size()) / goal.ranks;
  const double needed = std::min(goal.cores_wanted, fair >= 1 ? std::max(1.0, fair / 2) : fair / 2);
  std::vector<CoreList> lists(plan.size());
  for (const Distance reach : {Distance::numa_node, Distance::package, Distance::machine}) {
    const std::vector<CoreList> before = lists;
    for (std::size_t rank = 0; rank < plan.size(); ++rank) {
      const auto sharers = static_cast<double>(std::ranges::count(before, before[rank]));
      if (static_cast<double>(before[rank].size()) >= needed * sharers) continue;
      std::vector<Locality> places;
      for (const Port& port : plan[rank].ports) places.push_back(port.place);
      if (const auto& gpu = plan[rank].gpu; gpu && goal.near == Near::gpu) places = {gpu->place};
      lists[rank] = cores_within(machine, places, reach);
    }
  }
  return lists;
}

/// Divides each list among the ranks that have it, the shortest list first.
void make_exclusive(std::vector<CoreList>& lists) {
  std::map<std::pair<std::size_t, CoreList>, std::vector<std::size_t>> groups;
  for (std::size_t rank = 0; rank < lists.size(); ++rank) {
    groups[{lists[rank].size(), lists[rank]}].push_back(rank);
  }
  std::set<std::size_t> taken;
  for (const auto& [key, ranks] : groups) {
    CoreList pool = key.second;
    std::erase_if(pool, [&](std::size_t core) { return taken.contains(core); });
    if (pool.size() < ranks.size()) pool = key.second;
    taken.insert(pool.begin(), pool.end());
    for (std::size_t at = 0; at < ranks.size() && !pool.empty(); ++at) {
      const auto first = static_cast<std::ptrdiff_t>(at * pool.size() / ranks.size());
      const auto last = static_cast<std::ptrdiff_t>((at + 1) * pool.size() / ranks.size());
      lists[ranks[at]].assign(pool.begin() + first, pool.begin() + std::max(last, first + 1));
    }
  }
}

}  // namespace

std::vector<RankBinding> plan_binding(const Machine& machine, const Rails& rails, const BindingGoal& goal) {
  std::vector<RankBinding> plan(goal.ranks);
  const std::size_t gpus = machine.gpus.size();
  // Programs take the GPU of their local rank; neighbouring ranks share one if they must.
  for (std::size_t rank = 0; rank < plan.size() && goal.near == Near::gpu && gpus > 0; ++rank) {
    plan[rank].gpu = machine.gpus[rank * gpus / std::max(gpus, plan.size())];
  }
  assign_ports(plan, rails);
  if (goal.near == Near::nic) assign_gpus(plan, machine.gpus);

  std::vector<CoreList> lists = nearby_cores(machine, plan, goal);
  if (goal.share != CpuShare::node) make_exclusive(lists);
  for (std::size_t rank = 0; rank < plan.size(); ++rank) {
    for (const std::size_t index : lists[rank]) {
      const Core& core = machine.cores[index];
      const bool first_only = goal.share == CpuShare::exclusive_nosmt;
      plan[rank].cpus.insert(core.cpus.begin(), first_only ? std::next(core.cpus.begin()) : core.cpus.end());
      plan[rank].numa.insert(core.place.numa.begin(), core.place.numa.end());
    }
  }
  return plan;
}

std::vector<GpuSlot> gpus_by_nearness(const Machine& machine, const Locality& place) {
  std::vector<GpuSlot> gpus = machine.gpus;
  std::ranges::sort(gpus, {}, [&](const GpuSlot& gpu) {
    return std::pair{remoteness(gpu.place, place), gpu.bus_id};
  });
  return gpus;
}

}  // namespace datastage
