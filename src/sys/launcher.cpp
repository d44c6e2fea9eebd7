#include "datastage/sys/launcher.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "datastage/sys/environment.hpp"
#include "datastage/sys/handle.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// What one launcher's variables say. Without a local rank, it did not start this process.
struct Launch {
  std::string_view launcher;
  std::optional<int> local_rank;
  std::optional<int> local_size;
  std::optional<int> world_size;
};

std::optional<int> count_in(const char* variable) {
  const auto value = parse_number(environment(variable).value_or(""));
  if (!value || *value > INT_MAX) return std::nullopt;
  return static_cast<int>(*value);
}

/// This node's count in a list such as "4(x2),3".
std::optional<int> slurm_tasks_here() {
  const std::string list = environment("SLURM_STEP_TASKS_PER_NODE").value_or("");
  std::uint64_t node = count_in("SLURM_NODEID").value_or(0);
  for (const std::string_view item : split(list, ",")) {
    const auto words = split(item, "(x)");
    const auto tasks = words.empty() ? std::nullopt : parse_number(words[0]);
    const auto nodes = words.size() > 1 ? parse_number(words[1]) : 1;
    if (!tasks || !nodes) break;
    if (node < *nodes) return static_cast<int>(*tasks);
    node -= *nodes;
  }
  return std::nullopt;
}

bool in_slurm_step() {
  // salloc's shell has a reserved step id, which is above INT_MAX.
  if (environment("SLURM_STEP_ID")) return count_in("SLURM_STEP_ID").has_value();
  // A batch script has a job id, and none of a step's variables.
  const bool in_batch_script = environment("SLURM_JOB_ID") && !slurm_tasks_here();
  return !in_batch_script;
}

Launch slurm_launch() {
  if (!in_slurm_step()) return {};
  return {"Slurm", count_in("SLURM_LOCALID"), slurm_tasks_here(), count_in("SLURM_STEP_NUM_TASKS")};
}

/// Flux gives no local size, but spreads tasks evenly where it can.
Launch flux_launch() {
  const auto tasks = count_in("FLUX_JOB_SIZE");
  const int nodes = count_in("FLUX_JOB_NNODES").value_or(0);
  std::optional<int> most_tasks_on_a_node;
  if (tasks && nodes > 0) most_tasks_on_a_node = (*tasks - 1) / nodes + 1;
  return {"Flux", count_in("FLUX_TASK_LOCAL_ID"), most_tasks_on_a_node, tasks};
}

/// Launchers nest, and ranks inherit the outer one's variables, so the order is from the inside out.
std::optional<Launch> innermost_launch() {
  const Launch torchrun{"torchrun", count_in("LOCAL_RANK"), count_in("LOCAL_WORLD_SIZE"),
                        count_in("WORLD_SIZE")};
  const std::array launches{
      torchrun.local_size ? torchrun : Launch{},  // Container hooks set LOCAL_RANK too, but not the size.
      Launch{"Open MPI", count_in("OMPI_COMM_WORLD_LOCAL_RANK"), count_in("OMPI_COMM_WORLD_LOCAL_SIZE"),
             count_in("OMPI_COMM_WORLD_SIZE")},
      Launch{"Hydra", count_in("MPI_LOCALRANKID"), count_in("MPI_LOCALNRANKS"), count_in("PMI_SIZE")},
      Launch{"PALS", count_in("PALS_LOCAL_RANKID"), count_in("PALS_LOCAL_SIZE"), count_in("PMI_SIZE")},
      flux_launch(),
      slurm_launch(),
      Launch{"PMI", count_in("PMI_LOCAL_RANK"), count_in("PMI_LOCAL_SIZE"), count_in("PMI_SIZE")},
      torchrun};
  for (const Launch& launch : launches) {
    if (launch.local_rank) return launch;
  }
  return std::nullopt;
}

/// Sends one line of the PMI-1 wire protocol, and waits for the line that answers it. False if that fails.
bool pmi1_request(int socket, std::string_view line) {
  if (write(socket, line.data(), line.size()) < 0) return false;
  char byte = 0;
  while (byte != '\n') {
    if (read(socket, &byte, 1) != 1) return false;
  }
  return true;
}

}  // namespace

int LocalRank::size_or_multiple_of(std::size_t devices) const {
  const int step = std::max(1, static_cast<int>(devices));
  return size.value_or((rank / step + 1) * step);
}

std::optional<LocalRank> local_rank() {
  const auto launch = innermost_launch();
  if (!launch || !launch->local_rank) return std::nullopt;
  constexpr int most_ranks = 4096;
  if (*launch->local_rank >= most_ranks || launch->local_size > most_ranks) return std::nullopt;
  const bool plausible = launch->local_size > launch->local_rank;
  return LocalRank{launch->launcher, *launch->local_rank, plausible ? launch->local_size : std::nullopt};
}

std::optional<int> launched_ranks() {
  const auto launch = innermost_launch();
  return launch ? launch->world_size : count_in("PMI_SIZE");
}

int launched_rank() {
  for (const char* variable :
       {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "FLUX_TASK_RANK", "SLURM_PROCID"}) {
    if (const auto rank = count_in(variable)) return *rank;
  }
  return 0;
}

bool under_launcher() {
  if (const auto ranks = launched_ranks()) return *ranks > 1;
  return local_rank() || environment("PMIX_RANK") || environment("PMI_RANK") || environment("ALPS_APP_PE");
}

int nodes_around_unlaunched_process() {
  if (under_launcher() || launched_ranks()) return 1;
  return count_in("SLURM_JOB_NUM_NODES").value_or(1);
}

// Open MPI's launcher fails the job if a process exits without PMIx_Finalize, and MPI has no call that makes
// only that one. The library is looked up here because it must be the very copy that MPI has initialised.
void leave_pmix() {
  const Handle<void, dlclose> pmix{dlopen("libpmix.so.2", RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE)};
  if (!pmix) return;
  using Finalize = int(const void* info, std::size_t info_count);
  auto* const finalize = reinterpret_cast<Finalize*>(dlsym(pmix.get(), "PMIx_Finalize"));
  if (finalize != nullptr) finalize(nullptr, 0);
}

// Hydra kills the job if a process exits without PMI's finalize. MPICH does not export its PMI client, and
// has no setting that avoids the deadlock in MPI_Finalize, so the two requests are written here.
bool leave_hydra() {
  const auto socket = count_in("PMI_FD");
  if (!socket || !count_in("MPI_LOCALRANKID")) return false;
  if (pmi1_request(*socket, "cmd=barrier_in\n")) pmi1_request(*socket, "cmd=finalize\n");
  return true;
}

}  // namespace datastage
