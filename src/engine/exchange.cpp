#include "datastage/engine/exchange.hpp"

#include "datastage/transport/mpi.hpp"

namespace datastage {
namespace {

Sizing sizing_for(const Comm& group, const Options& options) {
  return size_buffers(options.memory_bytes, options.read_bytes, group.size());
}

}  // namespace

void Exchange::fit(const Share& share) {
  const std::uint64_t chunk_bytes = std::min(sizing.chunk_bytes, largest_useful_chunk(share, sizing.grid));
  sizing = with_chunks_of(chunk_bytes, pool_bytes(), sizing.grid);
  sizing.slots = std::min<std::size_t>(sizing.slots, share.blocks + 3 * sizing.grid.width() + 1);
}

Exchange lane_exchange(Job& job, const Options& options, const Binding& binding) {
  const Cluster& cluster = job.cluster();
  const bool rdma = cluster.world.reduced(binding.rdma ? 1 : 0, Reduce::min) == 1;
  const Sizing sizing = sizing_for(*cluster.lane_comm, options);
  if (auto nccl = nccl_if_chosen(job, options.backend, sizing, binding.gpus)) {
    return {std::move(nccl), sizing, cluster.lane_comm->rank(), rdma, "nccl"};
  }
  return mpi_exchange(*cluster.lane_comm, options, rdma);
}

Exchange mpi_exchange(Comm& group, const Options& options, bool rdma) {
  const Sizing sizing = sizing_for(group, options);
  return {mpi_transport(group, sizing.grid, rdma), sizing, group.rank(), rdma};
}

}  // namespace datastage
