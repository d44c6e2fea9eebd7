#include "datastage/cache/slurm_queue.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "datastage/sys/activity.hpp"
#include "datastage/sys/process.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// A state that a later Slurm adds counts as running.
constexpr std::array states_without_nodes{
    "BOOT_FAIL", "CANCELLED", "COMPLETED", "COMPLETING", "DEADLINE",      "FAILED",       "NODE_FAIL",
    "PENDING",   "PREEMPTED", "REQUEUED",  "TIMEOUT",    "OUT_OF_MEMORY", "REQUEUE_HOLD", "SPECIAL_EXIT"};

/// What env(1) exits with if there is no such program.
constexpr int command_not_found = 127;

/// A user's defaults, such as SQUEUE_PARTITION, would hide jobs that are running.
CommandResult run_slurm_tool(const Command& command) {
  Command plain{"/usr/bin/env", "-u", "SLURM_CLUSTERS"};
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view setting = *variable;
    if (setting.starts_with("SQUEUE_"))
      plain = plain + Command{"-u", std::string{setting.substr(0, setting.find('='))}};
  }
  const Activity activity{"run", command.front()};
  return run_command(plain + command);
}

}  // namespace

SlurmQueue::SlurmQueue() {
  const CommandResult result =
      run_slurm_tool({"squeue", "--all", "--noheader", "--states=all", "--format=%A %T %N"});
  const std::vector<std::string_view> lines = split(result.output, "\n");
  is_installed_ = result.status != command_not_found;
  if (result.status != 0) {
    if (is_installed_) trouble_ = lines.empty() ? "squeue has failed" : escaped(lines.back());
    return;
  }
  for (const std::string_view line : lines) {
    const std::vector<std::string_view> words = split(line, " ");
    if (words.size() < 2 || std::ranges::count(states_without_nodes, words[1]) > 0) continue;
    running_[std::string{words[0]}].node_list = words.size() > 2 ? words[2] : "";
  }
}

bool SlurmQueue::has_left(const std::string& job, const std::string& node) {
  if (!is_installed_ || !trouble_.empty()) return false;
  const auto found = running_.find(job);
  if (found == running_.end()) return true;
  RunningJob& running = found->second;
  if (node.empty() || running.node_list.empty() || running.node_list == node) return false;
  if (!running.nodes) {
    const CommandResult names = run_slurm_tool({"scontrol", "show", "hostnames", running.node_list});
    running.nodes.emplace();
    for (const std::string_view name : split(names.output, "\n")) {
      if (names.status == 0) running.nodes->emplace(name);
    }
  }
  return !running.nodes->empty() && !running.nodes->contains(node);
}

}  // namespace datastage
