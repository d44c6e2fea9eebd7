#include "datastage/transport/nccl/links.hpp"

namespace datastage {

NcclLinks::NcclLinks(const NcclApi& nccl, const Grid& grid, int node, const NcclId& team_id,
                     const NcclId& column_id)
    : nccl_{nccl} {
  const std::vector<int> team = grid.nodes_of_team(grid.team_of(node));
  then([=, this] {
    team_ = std::make_unique<NcclCommunicator>(nccl_, team_id, node - team.front(),
                                               static_cast<int>(team.size()));
  });
  if (grid.teams() == 1) return;

  column_nodes_ = grid.nodes_of_column(grid.column_of(node));
  then([=, this] {
    column_ = std::make_unique<NcclCommunicator>(nccl_, column_id, place_in_column(node),
                                                 static_cast<int>(column_nodes_.size()));
  });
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

int NcclLinks::place_in_column(int node) const {
  return static_cast<int>(std::ranges::find(column_nodes_, node) - column_nodes_.begin());
}

}  // namespace datastage
