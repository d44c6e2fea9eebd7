#include <unistd.h>

#include <random>

#include "datastage/compare/experiment.hpp"
#include "datastage/compare/scratch.hpp"
#include "datastage/sys/error.hpp"
#include "datastage/sys/text.hpp"
#include "datastage/topology/affinity.hpp"
#include "datastage/topology/hwloc_topology.hpp"

namespace datastage {
namespace {

int run_and_relay(const Command& command) {
  const CommandResult result = run_command(command);
  if (result.status != 0) say(result.output);
  return result.status;
}

int prepare_node(const ScratchDirectory& scratch, const std::string& run, const std::string& source,
                 const Command& before) {
  const bool acts_for_node = scratch.make_room_for(run);
  if (!acts_for_node) return 0;
  evict_from_cache(source);
  if (before.empty()) return 0;
  return run_and_relay(before);
}

/// Runs `datastage` as if it had been typed on this node, and has it leave a report in the directory
/// `reports`.
int copy_alone(Command datastage, const std::string& reports) {
  // The launcher may have bound this rank to one core.
  unbind_cpus(HwlocTopology::of_this_node(PciScan::skip));
  std::random_device random;
  const std::string name = std::to_string(random()) + "-" + std::to_string(random());
  datastage.insert(datastage.begin() + 1, "--report=" + reports + "/" + name);
  // torchrun's way to describe a job of one process, which overrides that of any launcher around it.
  return run_and_relay(Command{"env", "LOCAL_RANK=0", "LOCAL_WORLD_SIZE=1", "WORLD_SIZE=1"} + datastage);
}

}  // namespace

int run_node_step(std::string_view step, const std::vector<std::string>& operands) {
  // All steps take SCRATCH TOKEN. "prepare" goes on with RUN SOURCE [COMMAND]..., and "copy" with
  // RUN REPORTS COMMAND...
  constexpr std::size_t command_start = 4;
  const auto scratch = [&] { return ScratchDirectory{operands[0], operands[1]}; };
  const auto command = [&] { return Command(operands.begin() + command_start, operands.end()); };
  if (step == "remove" && operands.size() == 2) {
    scratch().remove();
    return 0;
  }
  if (step == "prepare" && operands.size() >= command_start) {
    return prepare_node(scratch(), operands[2], operands[3], command());
  }
  if (step == "copy" && operands.size() > command_start) {
    if (!scratch().is_first_to_start(operands[2])) return 0;
    return copy_alone(command(), operands[3]);
  }
  throw Error{Exit::usage, "--on-node is for datastage-compare's own use"};
}

}  // namespace datastage
