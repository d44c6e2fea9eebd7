#include <fmt/core.h>

#include <algorithm>

#include "datastage/sys/environment.hpp"
#include "datastage/sys/launcher.hpp"
#include "datastage/sys/process.hpp"
#include "datastage/sys/table.hpp"
#include "datastage/sys/text.hpp"
#include "datastage/topology/affinity.hpp"
#include "datastage/topology/discover.hpp"
#include "datastage/topology/nic_settings.hpp"
#include "options.hpp"
#include "show_plan.hpp"
#include "site_file.hpp"
#include "visible_gpus.hpp"

namespace datastage {
namespace {

void remark(std::string_view text) { say(fmt::format("bindpcie: {}", text)); }

/// A job counts its local ranks along the GPUs that it sees.
void keep_visible_gpus(Machine& machine, std::size_t rank, std::size_t ranks) {
  const std::vector<GpuSlot> visible = visible_gpus(machine.gpus);
  if (visible.size() >= std::min(ranks, machine.gpus.size())) {
    machine.gpus = visible;
    return;
  }
  // A shorter list was made for this rank, and says nothing of the others. Its GPU takes the rank's place.
  const auto own = std::ranges::find(machine.gpus, visible[rank % visible.size()].bus_id, &GpuSlot::bus_id);
  const std::size_t place = rank % ranks * machine.gpus.size() / std::max(machine.gpus.size(), ranks);
  std::swap(*own, machine.gpus[place]);
}

void follow_site_files(RankBinding& binding, int rank, const BindpcieOptions& options,
                       const Machine& machine) {
  const auto lacks = [&](const std::string& file, std::string_view arrays) {
    return Error{Exit::usage,
                 fmt::format("{} has no entry for local rank {} in {}", quote(file), rank, arrays)};
  };
  if (const auto& file = options.cpu.site_file) {
    const SiteEntries entries = read_site_file(*file, rank, machine);
    if (!entries.cpu_cores && !entries.cpu_nodes) throw lacks(*file, "bind_cpu_cores or bind_cpu_nodes");
    IdSet cpus = entries.cpu_cores.value_or(IdSet{});
    for (const Core& core : machine.cores) {
      if (entries.cpu_cores || intersection(core.place.numa, entries.cpu_nodes.value_or(IdSet{})).empty()) {
        continue;
      }
      cpus.insert(core.cpus.begin(), core.cpus.end());
    }
    binding.cpus = intersection(cpus, machine.cpus());
    binding.numa = machine.place_of(binding.cpus).numa;
    if (binding.cpus.empty()) {
      throw Error{Exit::usage, fmt::format("{} gives local rank {} none of the job's CPUs, which are {}",
                                           quote(*file), rank, format_ids(machine.cpus()))};
    }
  }
  if (const auto& file = options.mem.site_file) {
    const SiteEntries entries = read_site_file(*file, rank, machine);
    if (!entries.mem) throw lacks(*file, "bind_mem");
    binding.numa = *entries.mem;
  }
}

/// Everything that follows from the options and the hardware.
struct NodePlan {
  Machine machine;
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

NodePlan plan_node(const BindpcieOptions& options, const std::optional<LocalRank>& local) {
  NodePlan node{.machine = options.topology ? load_machine(*options.topology)
                                            : discover_machine(devices_wanted(options))};
  Machine& machine = node.machine;
  node.rails = options.nics ? named_rails(machine, *options.nics)
                            : choose_rails(machine, !options.topology && confined_to_tcp());
  node.near = options.near.value_or(machine.gpus.empty() ? Near::nic : Near::gpu);
  if (node.near == Near::gpu && machine.gpus.empty()) {
    throw Error{Exit::usage, "--near gpu: this node has no GPU"};
  }

  const std::size_t devices = node.near == Near::gpu ? machine.gpus.size() : node.rails.usable().size();
  const LocalRank assumed = local.value_or(LocalRank{.size = options.plan ? std::nullopt : std::optional{1}});
  const int ranks = options.ranks.value_or(assumed.size_or_multiple_of(devices));
  if (!options.topology && node.near == Near::gpu) keep_visible_gpus(machine, assumed.rank, ranks);
  node.ranks = plan_binding(machine, node.rails, {.ranks = ranks, .near = node.near, .share = options.share});
  for (RankBinding& rank : node.ranks) {
    if (options.single_nic && rank.ports.size() > 1) rank.ports.resize(1);
    if (!options.cpu.enabled) rank.cpus = machine.cpus();
  }
  return node;
}

void print_plan(const BindpcieOptions& options) {
  NodePlan node = plan_node(options, options.topology ? std::nullopt : local_rank());
  for (int rank = 0; rank < std::ssize(node.ranks); ++rank) {
    follow_site_files(node.ranks[rank], rank, options, node.machine);
  }
  for (const std::string& note : node.rails.notes) remark(note);
  if (node.rails.all.empty()) remark("no NIC is up");
  fmt::print("{}", options.json ? plan_json(node.ranks) : plan_table(node.machine, node.ranks, node.near));
}

void bind_nic(const BindpcieOptions& options, const NodePlan& node, int rank) {
  if (node.rails.all.empty()) remark("--ib=single: no NIC is up, so none is bound");
  const AppliedSettings applied =
      apply_settings(nic_settings(node.machine, node.rails, node.ranks, rank, detect_comm_stack(node.rails)),
                     options.nics.has_value());
  for (const Setting& setting : applied.kept) {
    remark(fmt::format("local rank {} keeps {}, which was already set", rank, setting.text()));
  }
}

void bind_this_rank(const BindpcieOptions& options) {
  const auto local = local_rank();
  if (!local) remark("no launcher gave a local rank, so this is taken to be rank 0");
  const int rank = local ? local->rank : 0;
  NodePlan node = plan_node(options, local);
  if (rank >= std::ssize(node.ranks)) {
    throw Error{Exit::usage, fmt::format("--ranks {} leaves out local rank {}", node.ranks.size(), rank)};
  }
  RankBinding& mine = node.ranks[rank];
  follow_site_files(mine, rank, options, node.machine);
  if (options.cpu.enabled) bind_cpus(mine.cpus);
  if (options.mem.enabled && !bind_memory(mine.numa, MemoryPolicy::strict)) {
    remark("memory is left unbound: memory policies are not allowed here");
  }
  if (options.single_nic) bind_nic(options, node, rank);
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
    const Error error = become(options.command);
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
