#include "datastage/sys/launcher.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "datastage/sys/environment.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

struct Launch {
  std::string_view launcher;
  std::optional<int> local_rank;
  std::optional<int> local_size;
  std::optional<int> world_size;
};

std::optional<int> count_in(const char* variable) {
  const auto value = parse_number(environment(variable).value_or(""));
  return value && *value <= INT_MAX ? std::optional{static_cast<int>(*value)} : std::nullopt;
}

/// This node's entry in a list such as "4(x2),3".
std::optional<int> slurm_tasks_here() {
  const std::string list = environment("SLURM_STEP_TASKS_PER_NODE").value_or("");
  std::uint64_t node = count_in("SLURM_NODEID").value_or(0);
  for (const std::string_view entry : split(list, ",")) {
    const auto words = split(entry, "(x)");
    const auto tasks = words.empty() ? std::nullopt : parse_number(words[0]);
    const auto nodes = words.size() > 1 ? parse_number(words[1]) : 1;
    if (!tasks || !nodes) break;
    if (node < *nodes) return static_cast<int>(*tasks);
    node -= *nodes;
  }
  return std::nullopt;
}

/// Batch scripts have no step id, and salloc's shell has a reserved one that is above INT_MAX.
Launch slurm_launch() {
  const bool in_step = environment("SLURM_STEP_ID") ? count_in("SLURM_STEP_ID").has_value()
                                                    : !environment("SLURM_JOB_ID") || slurm_tasks_here();
  if (!in_step) return {};
  return {"Slurm", count_in("SLURM_LOCALID"), slurm_tasks_here(), count_in("SLURM_STEP_NUM_TASKS")};
}

/// Flux gives no local size, but spreads tasks evenly where it can.
Launch flux_launch() {
  const auto tasks = count_in("FLUX_JOB_SIZE");
  const int nodes = count_in("FLUX_JOB_NNODES").value_or(0);
  const auto most = tasks && nodes > 0 ? std::optional{(*tasks - 1) / nodes + 1} : std::nullopt;
  return {"Flux", count_in("FLUX_TASK_LOCAL_ID"), most, tasks};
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
  return under_launcher() || launched_ranks() ? 1 : count_in("SLURM_JOB_NUM_NODES").value_or(1);
}

void leave_pmix() {
  void* const pmix = dlopen("libpmix.so.2", RTLD_NOW | RTLD_NOLOAD);
  if (pmix == nullptr) return;
  reinterpret_cast<int (*)(void*, std::size_t)>(dlsym(pmix, "PMIx_Finalize"))(nullptr, 0);
}

// PMI-1 answers each line with a line.
bool leave_hydra() {
  const auto socket = count_in("PMI_FD");
  if (!socket || !count_in("MPI_LOCALRANKID")) return false;
  for (const std::string_view command : {"cmd=barrier_in\n", "cmd=finalize\n"}) {
    if (write(*socket, command.data(), command.size()) < 0) break;
    for (char reply = 0; reply != '\n' && read(*socket, &reply, 1) == 1;) {
    }
  }
  return true;
}

}  // namespace datastage
