#include "datastage/transport/backend.hpp"

#include <fmt/ranges.h>

#include <bit>
#include <set>

#include "datastage/model/share.hpp"
#include "datastage/sys/host_groups.hpp"
#include "datastage/transport/nccl/nccl_transport.hpp"

namespace datastage {
namespace {

/// This rank's part in finding out whether the job can use NCCL. Each check is collective over the world, and
/// returns whether every rank still qualifies. Surplus ranks need no GPU, and always do.
class GpuCandidate {
 public:
  explicit GpuCandidate(Job& job) : job_{job} {}

  [[nodiscard]] bool finds_gpus(const GpuParams& wanted) {
    attempt([&] { gpu = std::make_unique<Gpu>(wanted); });
    return all_qualify();
  }

  [[nodiscard]] bool takes_one(const std::vector<std::string>& nearest) {
    std::vector<std::vector<std::string>> choices;
    std::set<std::string> distinct;
    const auto mine = gpu ? gpu->choices(nearest) : std::vector<std::string>{};
    for (const std::string& list : cluster_.node_comm->all_gather(fmt::format("{}", fmt::join(mine, " ")))) {
      const auto bus_ids = split(list, " ");
      choices.emplace_back(bus_ids.begin(), bus_ids.end());
      distinct.insert(choices.back().begin(), choices.back().end());
    }
    const std::string dealt = deal_gpus(choices)[cluster_.node_comm->rank()];
    attempt([&] {
      if (dealt.empty()) {
        throw Error{Exit::usage,
                    fmt::format("{} ranks on the node share {} usable GPU{}, and each needs its own; "
                                "start fewer ranks per node, or check CUDA_VISIBLE_DEVICES",
                                choices.size(), distinct.size(), distinct.size() == 1 ? "" : "s")};
      }
      gpu->take(dealt);
      budget_bytes_ = gpu->budget_bytes();
      gpu->nccl.version(&nccl_version_);
    });
    return all_qualify();
  }

  [[nodiscard]] bool has_the_same_nccl() {
    const std::uint64_t newest = cluster_.world.reduced(nccl_version_, Reduce::max);
    const auto dotted = [](std::uint64_t code) {
      return format_version({code / 10000, code / 100 % 100, code % 100});
    };
    if (gpu && std::cmp_less(nccl_version_, newest)) {
      obstacle = fmt::format("NCCL is {} here, but {} on other nodes", dotted(nccl_version_), dotted(newest));
    }
    return all_qualify();
  }

  [[nodiscard]] bool has_room_for(const Sizing& sizing) {
    const auto needed = [](const Sizing& cut) { return device_bytes_needed(cut.grid, cut.slot_bytes); };
    const std::uint64_t least_budget = cluster_.world.reduced(budget_bytes_, Reduce::min);
    if (needed(sizing) <= budget_bytes_) return all_qualify();

    Sizing smaller = sizing;
    while (needed(smaller) > least_budget && smaller.chunk_bytes > block_bytes) {
      smaller = size_buffers(sizing.slots * sizing.slot_bytes, std::bit_floor(smaller.chunk_bytes - 1),
                             cluster_.nodes());
    }
    obstacle =
        fmt::format("buffers of {} take {} of GPU memory, and {} can be spared; {}",
                    format_size(sizing.chunk_bytes), format_size(needed(sizing)), format_size(budget_bytes_),
                    needed(smaller) <= least_budget
                        ? fmt::format("--buffer-size {}K fits on every node", smaller.chunk_bytes / 1_KiB)
                        : "no --buffer-size fits until some is freed");
    return all_qualify();
  }

  std::unique_ptr<Gpu> gpu;
  std::string obstacle;  ///< Why this rank does not qualify.

 private:
  /// On another thread, because CUDA may take many seconds to start.
  void attempt(const std::function<void()>& work) {
    job_.step([&] {
      const Activity activity{"start", "CUDA"};
      try {
        if (cluster_.has_lane()) work();
      } catch (const Error& error) {
        obstacle = error.what();
      }
    });
  }

  [[nodiscard]] bool all_qualify() { return cluster_.world.all(obstacle.empty()); }

  Job& job_;
  const Cluster& cluster_ = job_.cluster();
  std::uint64_t budget_bytes_ = std::numeric_limits<std::int64_t>::max();
  int nccl_version_ = 0;
};

/// Collective over the world. Each obstacle once, after the hosts that have it.
std::string obstacles_by_host(const Cluster& cluster, const std::string& mine) {
  HostGroups<std::string> hosts;
  const std::vector<std::string> all = cluster.world.gather(mine);
  for (int rank = 0; rank < std::ssize(all); ++rank) {
    if (!all[rank].empty()) hosts.add(all[rank], cluster.host_of(WorldRank{rank}));
  }
  std::string lines;
  for (const auto& [obstacle, names] : hosts.groups()) {
    lines += fmt::format("\n  {}: {}", format_hosts(names), obstacle);
  }
  return lines;
}

}  // namespace

BackendRequest backend_request(const std::optional<std::string>& backend,
                               const std::optional<std::string>& gpu_params) {
  return {backend == "nccl"   ? Backend::nccl
          : backend == "auto" ? Backend::automatic
                              : Backend::mpi,
          gpu_params ? parse_gpu_params(*gpu_params) : GpuParams{}};
}

std::unique_ptr<Transport> nccl_if_chosen(Job& job, const BackendRequest& request, const Sizing& sizing,
                                          const std::vector<std::string>& nearest_gpus) {
  if (request.backend == Backend::mpi) return nullptr;
  GpuCandidate candidate{job};
  if (candidate.finds_gpus(request.gpu) && candidate.takes_one(nearest_gpus) &&
      candidate.has_the_same_nccl() && candidate.has_room_for(sizing)) {
    return nccl_transport(job, sizing.grid, std::move(candidate.gpu));
  }
  job.step([&] {
    if (request.backend == Backend::nccl && !candidate.obstacle.empty()) {
      throw Error{Exit::usage, "cannot use NCCL: " + candidate.obstacle + "; --backend=mpi needs no GPU"};
    }
    candidate.gpu.reset();
  });
  job.inform("datastage: using MPI, because not every node can use NCCL:" +
             obstacles_by_host(job.cluster(), candidate.obstacle));
  return nullptr;
}

}  // namespace datastage
