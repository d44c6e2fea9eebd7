#include <fmt/core.h>

#include <algorithm>

#include "datastage/sys/assert.hpp"
#include "datastage/sys/launcher.hpp"
#include "datastage/sys/process.hpp"
#include "datastage/sys/table.hpp"
#include "datastage/sys/text.hpp"
#include "datastage/topology/affinity.hpp"
#include "datastage/topology/discover.hpp"
#include "datastage/topology/nic_settings.hpp"
#include "datastage/topology/users_choice.hpp"
#include "options.hpp"
#include "show_plan.hpp"
#include "site_file.hpp"
#include "visible_gpus.hpp"

namespace datastage {
namespace {

void remark(std::string_view text) { say(fmt::format("bindpcie: {}", text)); }

/// A job counts its local ranks along the GPUs that it sees.
void keep_visible_gpus(Machine& machine, std::size_t rank, std::size_t ranks) {
  const std::vector<GpuDevice> visible = visible_gpus(machine.gpus);
  if (visible.size() >= std::min(ranks, machine.gpus.size())) {
    machine.gpus = visible;
    return;
  }
  // A shorter list was made for this rank alone, and says nothing of the others. So the node keeps all its
  // GPUs, and this rank's moves to where the planner will look for it.
  const GpuDevice& mine = visible[rank % visible.size()];
  const auto found = std::ranges::find(machine.gpus, mine.bus_id, &GpuDevice::bus_id);
  ensure(found != machine.gpus.end(), "a visible GPU is one of the node's");
  std::swap(*found, machine.gpus[gpu_index_of_rank(rank % ranks, ranks, machine.gpus.size())]);
}

void follow_site_files(RankBinding& binding, int rank, const BindpcieOptions& options,
                       const Machine& machine) {
  if (const auto& file = options.cpu.site_file) {
    binding.cpus = site_cpus(*file, rank, machine);
    binding.numa = machine.locality_of(binding.cpus).numa;
  }
  if (const auto& file = options.mem.site_file) binding.numa = site_memory(*file, rank, machine);
}

/// Everything that follows from the options and the hardware.
struct NodePlan {
  Rails rails;
  Near near = Near::nic;
  std::vector<RankBinding> ranks;
};

/// With one NUMA node, all GPUs lead to the same CPUs and memory.
Devices devices_wanted(const BindpcieOptions& options) {
  const bool gpus_matter =
      options.plan || options.near || options.share != CpuShare::node || !has_one_numa_node();
  return gpus_matter ? Devices::all : Devices::near_nics;
}

/// Leaves `machine` with the GPUs in the order in which the job counts them.
NodePlan plan_node(const BindpcieOptions& options, Machine& machine, const LocalRank& local) {
  NodePlan node;
  const bool tcp_only = !options.topology && confined_to_tcp(machine, MpiFamily::unknown);
  node.rails = options.nics ? named_rails(machine, *options.nics) : choose_rails(machine, tcp_only);
  node.near = options.near.value_or(machine.gpus.empty() ? Near::nic : Near::gpu);
  if (node.near == Near::gpu && machine.gpus.empty()) {
    throw Error{Exit::usage, "--near gpu: this node has no GPU"};
  }

  const std::size_t devices = node.near == Near::gpu ? machine.gpus.size() : node.rails.usable().size();
  const int ranks = options.ranks.value_or(local.size_or_multiple_of(devices));
  if (!options.topology && node.near == Near::gpu) keep_visible_gpus(machine, local.rank, ranks);
  node.ranks = plan_binding(machine, node.rails, {.ranks = ranks, .near = node.near, .share = options.share});
  for (RankBinding& rank : node.ranks) {
    if (options.single_nic && rank.ports.size() > 1) rank.ports.resize(1);
    if (!options.cpu.enabled) rank.cpus = machine.cpus();
  }
  return node;
}

void print_plan(const BindpcieOptions& options) {
  Machine machine;
  LocalRank local;  // With no size, there is one rank for each device.
  if (options.topology) {
    machine = load_machine(*options.topology).machine;
  } else {
    machine = discover_machine(devices_wanted(options)).machine;
    local = local_rank().value_or(local);
  }
  NodePlan node = plan_node(options, machine, local);
  for (int rank = 0; rank < std::ssize(node.ranks); ++rank) {
    follow_site_files(node.ranks[rank], rank, options, machine);
  }
  for (const std::string& note : node.rails.notes) remark(note);
  if (node.rails.all.empty()) remark("no NIC is up");
  fmt::print("{}", options.json ? plan_json(node.ranks) : plan_table(machine, node.ranks, node.near));
}

void bind_nic(const BindpcieOptions& options, const Machine& machine, const NodePlan& node, int rank) {
  if (node.rails.all.empty()) remark("--ib=single: no NIC is up, so none is bound");
  const auto settings =
      nic_settings(machine, node.rails, node.ranks, rank, detect_comm_stack(MpiFamily::unknown));
  const AppliedSettings applied = apply_settings(settings, options.nics.has_value());
  for (const Setting& setting : applied.kept) {
    remark(fmt::format("local rank {} keeps {}, which was already set", rank, setting.text()));
  }
}

void bind_this_rank(const BindpcieOptions& options) {
  const auto launched = local_rank();
  if (!launched) remark("no launcher gave a local rank, so this is taken to be rank 0");
  const LocalRank local = launched.value_or(LocalRank{.rank = 0, .size = 1});
  const int rank = local.rank;
  auto [topology, machine] = discover_machine(devices_wanted(options));
  NodePlan node = plan_node(options, machine, local);
  if (rank >= std::ssize(node.ranks)) {
    throw Error{Exit::usage, fmt::format("--ranks {} leaves out local rank {}", node.ranks.size(), rank)};
  }
  RankBinding& mine = node.ranks[rank];
  follow_site_files(mine, rank, options, machine);
  if (options.cpu.enabled) bind_cpus(topology, mine.cpus);
  if (options.mem.enabled && !bind_memory(topology, mine.numa)) {
    remark("memory is left unbound: memory policies are not allowed here");
  }
  if (options.single_nic) bind_nic(options, machine, node, rank);
  if (options.verbose) {
    remark(fmt::format("local rank {} of {}: CPUs {}, memory {}, NIC {}", rank, node.ranks.size(),
                       format_ids(mine.cpus), options.mem.enabled ? format_ids(mine.numa) : "unbound",
                       options.single_nic ? format_list(port_names(mine.ports)) : "unbound"));
  }
}

int run_bindpcie(const BindpcieOptions& options) {
  if (options.answer) {
    fmt::print("{}", *options.answer);
  } else if (options.plan) {
    print_plan(options);
  } else {
    if (options.cpu.enabled || options.mem.enabled || options.single_nic) bind_this_rank(options);
    const Error error = exec_command(options.command);
    remark(error.what());
    return error.code() == ENOENT ? 127 : 126;  // As a shell would.
  }
  return 0;
}

}  // namespace
}  // namespace datastage

int main(int argc, char** argv) try {
  return datastage::run_bindpcie(datastage::parse_bindpcie_options({argv, argv + argc}));
} catch (const std::exception& error) {
  return datastage::report_fatal("bindpcie", error);
}
