#include "datastage/engine/engine.hpp"

#include "datastage/engine/lock.hpp"
#include "datastage/transport/host_transport.hpp"

namespace datastage {

Exchange Engine::connect_lane() {
  const Comm& lane = *job_.cluster().lane_comm;
  Peers peers{.own = NodeId{lane.rank()}, .rdma = job_.cluster().world.all(binding_.rdma)};
  for (int rank = 0; rank < lane.size(); ++rank) peers.ranks.push_back(lane.world_rank_of(rank));

  const Sizing sizing = size_buffers(options_.memory_bytes, options_.read_bytes, lane.size());
  auto nccl = nccl_if_chosen(job_, options_.backend, sizing, binding_.gpus);
  if (!nccl) return connect(peers);
  stats_.backend = "nccl";
  return {std::move(nccl), sizing, peers.own, peers.rdma};
}

Exchange Engine::connect(const Peers& peers) const {
  const int nodes = static_cast<int>(peers.ranks.size());
  const Sizing sizing = size_buffers(options_.memory_bytes, options_.read_bytes, nodes);
  if (nodes == 1) return {std::make_unique<HostTransport>(), sizing, peers.own, peers.rdma};
  return {platform_.connect_peers(peers, sizing.grid), sizing, peers.own, peers.rdma};
}

void Engine::with_workload(Access access, const std::function<void(Workload&)>& act) {
  job_.clock().enter(PhaseId::walk);
  Dataset dataset = find_dataset(job_, options_, platform_.open_source);
  Workspace workspace{find_target(job_, options_, dataset)};
  Workload workload{std::move(dataset), std::move(workspace)};
  job_.failure().set_subject(workload.workspace.target().shown);
  job_.guard([&] {
    if (access == Access::exclusive) lock_destination(job_, workload.workspace);
    workload.catalog = make_catalog(job_, options_, workload.dataset, workload.workspace.target());
    stats_.files = workload.catalog.files;
    stats_.bytes = workload.catalog.bytes;
    if (access == Access::read_only) job_.step([&] { workload.workspace.open_read_only(); });
    act(workload);
    if (access == Access::exclusive) release_destination(job_);
  });
}

}  // namespace datastage
