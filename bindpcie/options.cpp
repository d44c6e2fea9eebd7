#include "options.hpp"

namespace datastage {
namespace {

/// Job files write --ib="$MODE", and mean this when the variable is empty.
constexpr std::string_view mode_if_empty = "off";

BindMode bind_mode(const Arguments& arguments, std::string_view name) {
  const auto typed = arguments.text(name);
  if (typed && typed->ends_with(".sh")) return {.site_file = typed};
  return {.enabled = arguments.choice(name) != "off"};
}

CpuShare cpu_share(const Arguments& arguments) {
  const auto choice = arguments.choice("cpu");
  if (choice == "exclusive") return CpuShare::exclusive;
  if (choice == "exclusive,nosmt") return CpuShare::exclusive_nosmt;
  return CpuShare::node;
}

}  // namespace

const Program& bindpcie_program() {
  static const Program program{
      .name = "bindpcie",
      .summary = "run a command on the CPUs, memory and NIC that suit its local rank",
      .usage = {"[OPTION]... [--] COMMAND [ARG]...", "--plan [--ranks N] [OPTION]..."},
      .options = {{"cpu", "", "exclusive|exclusive,nosmt|node|off|FILE.sh",
                   "Cores of its own, one thread of each of those, or all CPUs nearby. Default node.",
                   mode_if_empty},
                  {"mem", "", "node|off|FILE.sh", "Allocate only on the NUMA nodes nearby. Default node.",
                   mode_if_empty},
                  {"ib", "", "single|off",
                   "Confine MPI, UCX, libfabric and NCCL to the nearest NIC. Default off.", mode_if_empty},
                  {"near", "", "gpu|nic", "What to be near. Default gpu, where the node has GPUs."},
                  {"nics", "", "LIST", "Choose among these NICs only, as in mlx5_0,mlx5_3:1."},
                  {"ranks", "", "N", "Ranks on the node. Default: what the launcher says."},
                  {"plan", "", "", "Print every rank's binding and run nothing."},
                  {"topology", "", "FILE", "With --plan: an hwloc XML export to use in place of this node."},
                  {"json", "", "", "With --plan: print JSON."},
                  {"verbose", "v", "", "Say on stderr what was bound."}},
      .notes =
          "FILE.sh is sourced by bash. It defines the arrays bind_cpu_cores or bind_cpu_nodes for --cpu, and "
          "bind_mem for --mem, each with one list such as 0-3,8 for each local rank.\n\n"
          "The exit status is COMMAND's own; else 2 for wrong usage, 126 if COMMAND cannot be run and 127 if "
          "it is not found.",
      .wraps_command = true};
  return program;
}

BindpcieOptions parse_bindpcie_options(const std::vector<std::string>& argv) {
  const Arguments arguments{bindpcie_program(), argv};
  if (arguments.answer()) return {.answer = arguments.answer()};

  BindpcieOptions options{.cpu = bind_mode(arguments, "cpu"),
                          .mem = bind_mode(arguments, "mem"),
                          .single_nic = arguments.choice("ib") == "single",
                          .nics = arguments.text("nics"),
                          .topology = arguments.text("topology"),
                          .plan = arguments.has("plan"),
                          .json = arguments.has("json"),
                          .verbose = arguments.has("verbose"),
                          .command = arguments.operands()};
  if (!options.cpu.site_file) options.share = cpu_share(arguments);
  if (const auto near = arguments.choice("near")) options.near = near == "gpu" ? Near::gpu : Near::nic;
  if (const auto ranks = arguments.number("ranks", 1, 1024)) options.ranks = static_cast<int>(*ranks);

  const auto misuse = [](std::string_view what) { return mistake_in(bindpcie_program(), what); };
  if (options.plan && !options.command.empty()) throw misuse("--plan runs no command");
  if (!options.plan && (options.json || options.topology)) throw misuse("--json and --topology need --plan");
  if (!options.plan && options.command.empty()) throw misuse("no command to run");
  return options;
}

}  // namespace datastage
