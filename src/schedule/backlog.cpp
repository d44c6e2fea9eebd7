#include "datastage/schedule/backlog.hpp"

#include <algorithm>

namespace datastage {
namespace {

/// A round is at most this fraction of the way to the nearer end of the work.
constexpr std::uint64_t taper = 6;

}  // namespace

Backlog::Backlog(const Sizing& sizing) : sizing_{sizing} {}

void Backlog::add(std::shared_ptr<const ReadList> list) {
  for (std::uint32_t number = 0; number < list->queues().size(); ++number) {
    const ReadList::Queue& queue = list->queues()[number];
    const auto cursor = std::make_shared<Cursor>(Cursor{lists_added(), {.queue = number}});
    if (queue.is_read_by_receivers) {
      for (const NodeId node : list->receivers_of(cursor->place)->nodes) needed_by_[node].push_back(cursor);
    } else if (!queue.reader) {
      for_anyone_.push_back(cursor);
    } else if (queue.is_forwarded) {
      forwarded_by_[*queue.reader].push_back(cursor);
    } else {
      found_by_[*queue.reader].push_back(cursor);
      found_by_any_.push_back(cursor);
    }
  }
  const std::uint64_t bytes = list->total_bytes();
  total_bytes_ += bytes;
  lists_.push_back({std::move(list), bytes});
  retire_lists();
}

std::optional<Order> Backlog::take_forwarded(NodeId reader, std::uint64_t target_bytes) {
  const auto own = forwarded_by_.find(reader);
  if (own == forwarded_by_.end()) return std::nullopt;
  return take(own->second, reader, target_bytes);
}

std::optional<Order> Backlog::take_needed_by(NodeId receiver, NodeId reader, std::uint64_t target_bytes) {
  const auto needed = needed_by_.find(receiver);
  if (needed == needed_by_.end()) return std::nullopt;
  return take(needed->second, reader, target_bytes);
}

std::optional<Order> Backlog::take_from_source(NodeId reader, std::uint64_t target_bytes) {
  if (const auto own = found_by_.find(reader); own != found_by_.end()) {
    if (auto order = take(own->second, reader, target_bytes)) return order;
  }
  if (auto order = take(for_anyone_, reader, target_bytes)) return order;
  return take(found_by_any_, reader, target_bytes);
}

std::optional<Order> Backlog::take(Cursors& cursors, NodeId reader, std::uint64_t target_bytes) {
  while (!cursors.empty() && cursors.front()->is_at_end) cursors.pop_front();
  if (cursors.empty()) return std::nullopt;
  Cursor& cursor = *cursors.front();
  const ReadList& its_list = list(cursor.list);
  cursor.place.target_bytes = static_cast<std::uint32_t>(target_bytes);
  Order order{.reader = reader, .list = cursor.list, .place = cursor.place};
  order.is_forwarded = its_list.queues()[cursor.place.queue].is_forwarded;
  order.payload_bytes = its_list.cut(cursor.place).payload_bytes;
  cursor.is_at_end = its_list.is_at_end(cursor.place);
  taken_bytes_ += order.payload_bytes;
  // While lists are still to come, nobody waits for these very reads, and they compete with the walk.
  order.bytes_from_edge = is_closed_ ? bytes_from_edge() : Order::far_from_edge;
  return order;
}

// With many teams a round is a tiny part of what the nodes read at once, so it does not taper.
std::uint64_t Backlog::chunk_bytes() const {
  const std::uint64_t largest =
      std::min(sizing_.chunk_bytes, largest_useful_chunk(total_bytes_, sizing_.grid));
  if (sizing_.grid.teams() > 1) return largest;
  const std::uint64_t blocks = bytes_from_edge() / (taper * sizing_.grid.width() * block_bytes);
  return std::clamp(blocks * block_bytes, block_bytes, largest);
}

void Backlog::note_settled(const Order& order) {
  std::uint64_t& unsettled_bytes = lists_.at(order.list - retired_).unsettled_bytes;
  ensure(unsettled_bytes >= order.payload_bytes, "each chunk is settled once");
  unsettled_bytes -= order.payload_bytes;
  retire_lists();
}

void Backlog::retire_lists() {
  while (!lists_.empty() && lists_.front().unsettled_bytes == 0) {
    lists_.pop_front();
    ++retired_;
  }
}

}  // namespace datastage
