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
#include "datastage/topology/users_choice.hpp"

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

/// The planned GPU, then the others by their distance from the rank's NIC, or else from its CPUs.
std::vector<std::string> preferred_gpus(const Machine& machine, const RankBinding& mine,
                                        const Locality& cpus) {
  if (!mine.gpu) return {};
  std::vector<std::string> bus_ids{mine.gpu->bus_id};
  const Locality& from = mine.ports.empty() ? cpus : mine.ports.front().locality;
  for (const GpuDevice& gpu : gpus_by_distance(machine, from)) {
    if (gpu.bus_id != mine.gpu->bus_id) bus_ids.push_back(gpu.bus_id);
  }
  return bus_ids;
}

void describe_placement(Binding& binding, const Discovery& node, const RankBinding& mine) {
  binding.cpus = current_cpus(node.topology);
  binding.locality = node.machine.locality_of(binding.cpus);
  binding.planned = port_names(mine.ports);
  binding.distance = farthest_port(binding.locality, mine.ports);
  if (!mine.ports.empty()) binding.fabric = mine.ports.front().fabric;
  binding.rdma = is_rdma(binding.fabric);
  binding.gpus = preferred_gpus(node.machine, mine, binding.locality);
}

/// Where the user names other NICs than the plan does, they stand, and the CPUs follow them.
void follow_users_ports(RankBinding& mine, int rank, const Machine& machine, const BindingGoal& goal,
                        MpiFamily mpi) {
  const std::vector<Port> chosen = ports_chosen_by_user(machine, mpi);
  if (chosen.empty() || port_names(chosen) == port_names(mine.ports)) return;
  Rails rails;
  for (const Port& port : chosen) rails.all.push_back({port});
  mine = plan_binding(machine, rails, goal)[rank];
  mine.ports = chosen;
}

void bind_cpus_and_memory(const Discovery& node, const RankBinding& mine) {
  if (mine.cpus == node.machine.cpus()) return;
  bind_cpus(node.topology, mine.cpus);
  // Staging fills tmpfs or the page cache, which a strict policy would confine to one NUMA node.
  prefer_memory(node.topology, mine.numa);
}

CommStack comm_stack_for(const BindRequest& request, MpiFamily mpi) {
  CommStack stack = detect_comm_stack(mpi);
  stack.may_use_nccl = request.uses_gpu;
  stack.daos_shares_libfabric =
      request.reads_daos || daos_is_loaded() || (request.has_listed_sources && daos_agent_is_installed());
  return stack;
}

/// A rank that has all CPUs of its job's cpuset was not bound by the launcher, and neither were the others.
CpuGrant granted_cpus(const Discovery& node, const std::optional<LocalRank>& local, int ranks) {
  const IdSet of_job = ids_in(hwloc_topology_get_allowed_cpuset(node.topology.get()));
  return {.cores = node.machine.cores,
          .cores_of_node = node.topology.objects(HWLOC_OBJ_CORE).size(),
          .sharers = node.machine.cpus() == of_job ? ranks : 1,
          .is_from_slurm = local && local->launcher == "Slurm"};
}

}  // namespace

Binding bind_self(const BindRequest& request, MpiFamily mpi) {
  const Discovery node = discover_machine(request.uses_gpu ? Devices::all : Devices::near_nics);
  const Machine& machine = node.machine;
  const Rails good = choose_rails(machine, confined_to_tcp(machine, mpi));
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
  RankBinding mine = plan.at(rank);
  if (!request.nics) follow_users_ports(mine, rank, machine, goal, mpi);

  if (!request.enabled) {
    binding.unbound = "--bind=off leaves the choice of NIC to MPI";
  } else if (under_launcher() && !local) {
    binding.unbound = "the launcher gives no local rank, so the choice of NIC is left to MPI";
  } else if (under_launcher()) {
    const auto settings = nic_settings(machine, rails, plan, rank, comm_stack_for(request, mpi));
    const AppliedSettings applied = apply_settings(settings, request.nics.has_value());
    binding.settings = assignments(applied.made);
    binding.kept = assignments(applied.kept);
    binding.nics = port_names(mine.ports);
    if (rank == 0) warn_of_lost_subnets(rails);
    bind_cpus_and_memory(node, mine);
  }
  if (under_launcher()) {
    const std::vector<Port> bound = binding.nics.empty() ? std::vector<Port>{} : mine.ports;
    binding.cpu_verdict = judge_cpus(granted_cpus(node, local, ranks), bound);
  }
  describe_placement(binding, node, mine);
  return binding;
}

}  // namespace datastage
