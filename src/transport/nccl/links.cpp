#include "datastage/transport/nccl/links.hpp"

namespace datastage {

NcclLinks::NcclLinks(const NcclApi& nccl, const Grid& grid, NodeId node, const NcclInvitation& invitation)
    : nccl_{nccl} {
  const auto connect = [&](std::unique_ptr<NcclCommunicator>& link, const NodeGroup& group,
                           const NcclId& id) {
    then([this, &link, id, rank = group.rank_of(node), size = group.size(), network = invitation.network] {
      link = std::make_unique<NcclCommunicator>(nccl_, id, rank, size, network);
    });
  };
  connect(team_, grid.team_of(node), invitation.team);
  if (grid.teams() == 1) return;
  column_nodes_ = grid.column(grid.column_of(node));
  connect(column_, column_nodes_, invitation.column);
}

bool NcclLinks::advance() {
  for (;; steps_.pop_front()) {
    const bool team_busy = team_ && !team_->idle();
    const bool column_busy = column_ && !column_->idle();
    if (team_busy || column_busy) return false;
    if (steps_.empty()) return true;
    steps_.front()();
  }
}

void NcclLinks::disconnect() {
  for (auto* link : {&team_, &column_}) {
    if (!*link) continue;
    then([link] { (*link)->finalize(); });
    then([link] { std::exchange(*link, nullptr)->destroy(); });
  }
}

void NcclLinks::abort() noexcept {
  // As a group: an abort waits for its kernels, which may be queued behind those of the other communicator.
  nccl_.start_group.unchecked();
  column_.reset();
  team_.reset();
  nccl_.end_group.unchecked();
}

}  // namespace datastage
