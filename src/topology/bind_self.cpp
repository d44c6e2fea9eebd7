#include "datastage/topology/bind_self.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "datastage/sys/environment.hpp"
#include "datastage/sys/error.hpp"
#include "datastage/sys/launcher.hpp"
#include "datastage/sys/table.hpp"
#include "datastage/sys/text.hpp"
#include "datastage/topology/affinity.hpp"
#include "datastage/topology/discover.hpp"
#include "datastage/topology/nic_settings.hpp"

namespace datastage {
namespace {

/// A rank reads, hashes and writes on several threads.
constexpr double cores_per_rank = 4;

std::vector<std::string> assignments(const std::vector<Setting>& settings) {
  std::vector<std::string> lines;
  lines.reserve(settings.size());
  for (const Setting& setting : settings) lines.push_back(setting.text());
  return lines;
}

/// The other nodes cannot know that a rail is down here, and will listen on it.
void warn_of_lost_subnets(const Rails& rails) {
  if (!rails.separate()) return;
  for (const Rail& rail : rails.all) {
    const Port& port = rail.port;
    if (port.up || port.fabric == Fabric::infiniband || port.subnet.empty()) continue;
    say(fmt::format(
        "datastage: warning: {} is down on {}. If other nodes have it up, the job may not connect; "
        "then use --nics {}",
        escaped(port.name()), escaped(node_name()), format_list(port_names(rails.usable()))));
  }
}

void describe_placement(Binding& binding, const Machine& machine, const RankBinding& mine) {
  binding.cpus = current_cpus();
  const Locality here = machine.place_of(binding.cpus);
  binding.place = here;
  binding.planned = port_names(mine.ports);
  binding.distance = farthest_port(here, mine.ports);
  binding.rdma = !mine.ports.empty() && is_rdma(mine.ports.front().fabric);
  if (!mine.gpu) return;
  binding.gpus.push_back(mine.gpu->bus_id);
  for (const GpuSlot& gpu : gpus_by_nearness(machine, mine.ports.empty() ? here : mine.ports.front().place)) {
    if (gpu.bus_id != mine.gpu->bus_id) binding.gpus.push_back(gpu.bus_id);
  }
}

}  // namespace

Binding bind_self(const BindRequest& request) {
  const Machine machine = discover_machine(request.uses_gpu ? Devices::all : Devices::near_nics);
  const Rails good = choose_rails(machine, confined_to_tcp());
  const Rails rails = request.nics ? named_rails(machine, *request.nics) : good;
  Binding binding{.notes = rails.notes,
                  .named = request.nics.has_value(),
                  .ports = machine.ports,
                  .good = port_names(good.usable())};

  const auto local = local_rank();
  const int rank = local ? local->rank : 0;
  const int ranks = local ? local->size_or_multiple_of(rails.usable().size()) : 1;
  const BindingGoal goal{.ranks = ranks, .cores_wanted = cores_per_rank};
  const std::vector<RankBinding> plan = plan_binding(machine, rails, goal);
  RankBinding mine = plan[rank];

  // The user's choice of NIC stands, and the CPUs follow it.
  const std::vector<Port> chosen = request.nics ? std::vector<Port>{} : ports_chosen_by_user(machine);
  if (!chosen.empty() && port_names(chosen) != port_names(mine.ports)) {
    Rails users;
    for (const Port& port : chosen) users.all.push_back({port});
    mine = plan_binding(machine, users, goal)[rank];
    mine.ports = chosen;
  }

  if (!request.enabled) {
    binding.unbound = "--bind=off leaves the choice of NIC to MPI";
  } else if (under_launcher() && !local) {
    binding.unbound = "the launcher gives no local rank, so the choice of NIC is left to MPI";
  } else if (under_launcher()) {
    const auto settings = nic_settings(machine, rails, plan, rank, detect_comm_stack(rails));
    const AppliedSettings applied = apply_settings(settings, request.nics.has_value());
    binding.settings = assignments(applied.made);
    binding.kept = assignments(applied.kept);
    if (rank == 0) warn_of_lost_subnets(rails);
    binding.nics = port_names(mine.ports);
    if (mine.cpus != machine.cpus()) {
      bind_cpus(mine.cpus);
      // Staging fills tmpfs or the page cache, which a strict policy would confine to one NUMA node.
      bind_memory(mine.numa, MemoryPolicy::prefer);
    }
  }
  describe_placement(binding, machine, mine);
  return binding;
}

}  // namespace datastage
