#include "datastage/engine/engine.hpp"

#include "datastage/engine/lock.hpp"
#include "datastage/transport/host_transport.hpp"
#include "datastage/unpack/member_catalog.hpp"

namespace datastage {

Engine::Engine(const Cluster& everyone, Supervisor& supervisor, const Options& options,
               const Binding& binding, Platform platform)
    : everyone_{everyone},
      supervisor_{supervisor},
      options_{options},
      binding_{binding},
      platform_{std::move(platform)},
      roster_{everyone.hosts, options.min_nodes.value_or(MinNodes{}).of(everyone.nodes())} {
  start_job();
}

Exchange& Engine::connect_lane() {
  const Comm& lane = *job().cluster().lane_comm;
  Peers peers{.own = NodeId{lane.rank()}, .rdma = job().cluster().world.all(binding_.rdma)};
  for (int rank = 0; rank < lane.size(); ++rank) peers.ranks.push_back(lane.world_rank_of(rank));

  const Sizing sizing = size_buffers(options_.memory_bytes, options_.read_bytes, lane.size());
  auto nccl = nccl_if_chosen(job(), options_.backend, sizing, binding_);
  stats_.backend = nccl ? "nccl" : "mpi";
  return connect(peers, std::move(nccl));
}

Exchange& Engine::connect(const Peers& peers, std::unique_ptr<Transport> transport) {
  const int nodes = static_cast<int>(peers.ranks.size());
  Exchange& exchange = exchanges_.emplace_back(
      Exchange{.comm = comm_across_nodes(everyone_.world.network(), peers.ranks, Grid::default_max_width),
               .transport = std::move(transport),
               .sizing = size_buffers(options_.memory_bytes, options_.read_bytes, nodes),
               .rdma = peers.rdma,
               .spins = peers.rdma && binding_.cpu_verdict.may_spin});
  if (nodes > 1) exchange.relay = platform_.make_relay(peers);
  if (exchange.transport) return exchange;
  exchange.transport =
      nodes > 1 ? platform_.connect_peers(peers, exchange.sizing.grid) : std::make_unique<HostTransport>();
  return exchange;
}

Pipeline::Settings Engine::pipeline_settings(const Exchange& exchange) const {
  return {.nodes_with_source = std::min(job().cluster().nodes_with_source, exchange.comm->size()),
          .spare_nodes = roster_.spare_nodes(),
          .part_per_node = options_.split ? 1.0 / seat_of_node(everyone_.node).seats : 1};
}

void Engine::open_destination(Access access) {
  if (!is_workspace_open_) {
    workspace_.reset();
    workspace_.emplace(find_target(job(), options_, *dataset_));
  }
  job().failure().set_subject(workspace_->target().shown);
  caches_.emplace_back(job(), *workspace_,
                       Cache::Policy{.evicts = options_.evict && options_.action != Action::verify,
                                     .holds_copy = options_.holds_copy,
                                     .is_share = options_.split.has_value(),
                                     .has_origin = options_.from.has_value()});
  cache().prepare(*dataset_, access == Access::exclusive);
  if (access == Access::read_only) {
    job().step([&] {
      if (!workspace_->target().is_original) workspace_->open_read_only();
    });
  } else if (is_workspace_open_) {
    keep_destination_locked(job(), *workspace_);
  } else {
    lock_destination(job(), *workspace_);
  }
  is_workspace_open_ = true;
  cache().begin(*dataset_);
}

void Engine::list_entries(CatalogObserver* observer) {
  if (!dataset_->holds_archives) {
    catalog_ = make_catalog(job(), options_, *dataset_, workspace_->target(), observer);
    source_reader_->note_end_of_walk();
    return;
  }
  if (!archives_) archives_.emplace(job(), options_, *dataset_, workspace_->target());
  source_reader_->note_end_of_walk();
  catalog_ = catalog_members(*this, *archives_, observer);
}

void Engine::with_workload(Access access, const std::function<void(Workload&)>& act,
                           CatalogObserver* observer) {
  job().clock().enter(PhaseId::walk);
  if (!dataset_) {
    dataset_ = find_dataset(job(), options_, platform_.open_source);
    source_reader_.emplace(*dataset_, options_.read_bytes, job().timeout());
  }
  job().guard([&] {
    open_destination(access);
    if (!catalog_) list_entries(observer);
    choose_own_entries(catalog_->share);
    stats_.files = catalog_->files;
    stats_.bytes = catalog_->bytes;
    Workload workload{*dataset_, *workspace_, *catalog_, archives_ ? &*archives_ : nullptr};
    act(workload);
    if (access == Access::exclusive) release_destination(job());
  });
}

}  // namespace datastage
