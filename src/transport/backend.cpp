#include "datastage/transport/backend.hpp"

#include <fmt/ranges.h>

#include <array>
#include <bit>
#include <cstdlib>
#include <set>

#include "datastage/model/share.hpp"
#include "datastage/sys/host_groups.hpp"
#include "datastage/topology/library_settings.hpp"
#include "datastage/transport/nccl/connect.hpp"
#include "datastage/transport/nccl/nccl_transport.hpp"

namespace datastage {
namespace {

/// How long NCCL may take to connect when MPI could do the work instead.
constexpr Seconds patience_of_auto{60};

/// These are meant for the job's other programs. The first would make all lanes meet at one address, and the
/// second would make a hang impossible to abort.
constexpr std::array foreign_nccl_variables{"NCCL_COMM_ID", "NCCL_COMM_BLOCKING"};

void check_nccl_settings(bool must_use_rdma) {
  for (const char* name : foreign_nccl_variables) {
    const std::optional<Setting> setting = library_setting(name);
    if (setting && setting->value != "0")
      throw Error{Exit::usage, "datastage cannot work with " + setting->text()};
  }
  const std::optional<Setting> network = library_setting("NCCL_NET");
  if (must_use_rdma && network && lower(network->value) == "socket") {
    throw Error{Exit::usage, network->text() + " would leave RDMA for TCP"};
  }
}

/// This rank's part in finding out whether the job can use NCCL. Each check is collective over the world, and
/// returns whether every rank still qualifies. Surplus ranks need no GPU, and always do.
class GpuCandidate {
 public:
  explicit GpuCandidate(Job& job) : job_{job} {}

  /// `must_use_rdma` is the same on every rank.
  [[nodiscard]] bool has_usable_settings(bool must_use_rdma) {
    for (const char* name : foreign_nccl_variables) unsetenv(name);
    attempt([&] { check_nccl_settings(must_use_rdma); });
    return all_qualify();
  }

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
      nccl_version_ = gpu->nccl_version;
    });
    return all_qualify();
  }

  [[nodiscard]] bool has_the_same_nccl() {
    const std::uint64_t newest = cluster_.world.reduced(nccl_version_, Reduce::max);
    if (gpu && std::cmp_less(nccl_version_, newest)) {
      obstacle = fmt::format("NCCL is {} here, but {} on other nodes", format_nccl_version(nccl_version_),
                             format_nccl_version(newest));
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

/// NCCL's name for the network that drives an RDMA fabric: its own for verbs, or that of its OFI plugin.
const char* nccl_network_for(Fabric fabric) {
  return fabric == Fabric::efa || fabric == Fabric::slingshot ? "Libfabric" : "IB";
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
                                          const Binding& binding) {
  if (request.backend == Backend::mpi) return nullptr;
  const bool may_fall_back = request.backend == Backend::automatic;
  // Left to itself, NCCL takes TCP without a word where it finds no way to use the fabric.
  const bool must_use_rdma =
      job.cluster().world.all(binding.rdma) && may_fall_back && job.cluster().nodes() > 1;
  GpuCandidate candidate{job};
  Exit status = Exit::usage;
  if (candidate.has_usable_settings(must_use_rdma) && candidate.finds_gpus(request.gpu) &&
      candidate.takes_one(binding.gpus) && candidate.has_the_same_nccl() && candidate.has_room_for(sizing)) {
    const NcclRoute route{
        .network = must_use_rdma ? nccl_network_for(binding.fabric) : nullptr,
        .patience = may_fall_back ? std::min(job.timeout(), patience_of_auto) : job.timeout()};
    NcclConnection connection = connect_nccl(job, sizing.grid, std::move(candidate.gpu), route);
    if (connection.has_succeeded) return std::move(connection.transport);
    candidate.obstacle = connection.obstacle;
    status = Exit::transport;
  }
  job.step([&] {
    if (!may_fall_back && !candidate.obstacle.empty()) {
      throw Error{status, "cannot use NCCL: " + candidate.obstacle + "; --backend=mpi needs no GPU"};
    }
    candidate.gpu.reset();
  });
  job.inform("datastage: using MPI, because not every node can use NCCL:" +
             obstacles_by_host(job.cluster(), candidate.obstacle));
  return nullptr;
}

}  // namespace datastage
