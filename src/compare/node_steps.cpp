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

/// Runs `datastage` as if it had been typed on this node, and has it leave a report in the folder `reports`.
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
  if (step == "remove" && operands.size() == 2) {
    ScratchFolder{operands[0], operands[1]}.remove();
    return 0;
  }
  // SCRATCH TOKEN RUN SOURCE [COMMAND]...
  if (step == "prepare" && operands.size() >= 4) {
    if (!ScratchFolder{operands[0], operands[1]}.make_room_for(operands[2])) return 0;
    evict_from_cache(operands[3]);
    return operands.size() > 4 ? run_and_relay({operands.begin() + 4, operands.end()}) : 0;
  }
  // SCRATCH TOKEN RUN REPORTS COMMAND...
  if (step == "copy" && operands.size() > 4) {
    if (!ScratchFolder{operands[0], operands[1]}.claim(operands[2])) return 0;
    return copy_alone({operands.begin() + 4, operands.end()}, operands[3]);
  }
  throw Error{Exit::usage, "--on-node is for datastage-compare's own use"};
}

}  // namespace datastage
