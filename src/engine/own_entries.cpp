#include <algorithm>

#include "datastage/catalog/split.hpp"
#include "datastage/engine/engine.hpp"
#include "datastage/engine/striped_files.hpp"

namespace datastage {

// Which of the catalog's entries this node is to hold.

Seat Engine::seat_of_node(NodeId node) const {
  std::vector<NodeId> active = roster_.active_nodes();
  std::ranges::sort(active);
  const NodeGroup group{std::move(active)};
  return seat_of(group.rank_of(node), group.size(), options_.split.value_or(SplitOptions{}).copies);
}

void Engine::choose_own_entries(Share& share) {
  const Manifest& entries = share.entries;
  std::vector<std::atomic<std::uint8_t>> is_elsewhere(entries.size());
  if (options_.split) {
    const Seat seat = seat_of_node(everyone_.node);
    const std::vector<int> seats = deal_entries(job(), *options_.split, *dataset_, entries, seat.seats);
    for (std::uint32_t index = 0; index < entries.owned(); ++index) {
      if (seats[index] != every_seat && seats[index] != seat.number) is_elsewhere[index] = 1;
    }
    merge_flags_of_striped_files(*job().cluster().node_comm, share, is_elsewhere);
  }
  stats_.own_files = {};
  for (std::uint32_t index = 0; index < entries.owned(); ++index) {
    if (is_elsewhere[index] != 0 || entries[index].kind != Kind::file) continue;
    stats_.own_files.add(entries.has_content(index) ? entries[index].data_bytes() : 0);
  }
  share.is_elsewhere.assign(is_elsewhere.begin(), is_elsewhere.end());
  if (workspace_->target().is_original) share.is_elsewhere.assign(entries.size(), true);
}

}  // namespace datastage
