#include "datastage/schedule/scheduler.hpp"

#include <algorithm>
#include <utility>

namespace datastage {
namespace {

/// Each node has at least this many chunks to read, and enough for this long, so that it never waits for an
/// order. Over TCP, orders and receipts queue behind the data at every hop.
constexpr std::uint64_t least_chunks_ahead = 3;
constexpr double least_seconds_ahead = 2;
/// A node gets full chunks as long as it needs at most this many times as long for them as the others do.
constexpr double tolerated_slowness = 1.5;
/// Measured rates scatter, and unequal chunks leave links idle. So only a rate below this part of the mean
/// counts.
constexpr double slow_rate_ratio = 0.4;
/// A chunk that this many nodes cannot read, or are all late with, is tried no further.
constexpr std::size_t most_readers_tried = 4;
constexpr Seconds least_patience{1};

}  // namespace

Scheduler::Scheduler(const Sizing& sizing, int nodes_with_source)
    : sizing_{sizing},
      nodes_with_source_{nodes_with_source},
      backlog_{sizing},
      readers_{sizing.grid.nodes(), nodes_with_source},
      rounds_{sizing.grid} {
  ensure(nodes_with_source > 0, "some node can read the source");
}

void Scheduler::add(std::shared_ptr<const ReadList> list) {
  ensure(!backlog_.is_closed(), "no list comes after the last");
  backlog_.add(std::move(list));
  has_news_ = true;
}

void Scheduler::close() { backlog_.close(); }

void Scheduler::note_round_finished() {
  rounds_.note_finished();
  has_news_ = true;
}

void Scheduler::hear(const Receipt& receipt, Seconds now) {
  has_news_ = true;
  const bool has_become_late = readers_.update(receipt);
  if (open_orders_.contains(receipt.order)) {
    const OpenOrder closed = close_order(receipt.order);
    if (receipt.kind == Receipt::Kind::read) on_read(closed, now);
    if (receipt.kind == Receipt::Kind::failed) on_failed(closed);
    if (receipt.kind == Receipt::Kind::returned) {
      std::erase(closed.chunk->tried, receipt.node);
      queue_again(closed.chunk);
    }
  }
  if (has_become_late) relieve(receipt.node);
}

Batch Scheduler::next_batch(Seconds now) {
  if (has_news_) {
    deal_again();
    deal();
  }
  has_news_ = false;
  rounds_.form(now, std::max(least_patience, Seconds{readers_.usual_seconds()}), batch_.shipments);
  for (const Shipment& shipment : batch_.shipments) backlog_.note_settled(shipment.order);
  batch_.lists = backlog_.lists_added();
  batch_.retired_lists = backlog_.lists_retired();
  batch_.is_last =
      backlog_.is_closed() && backlog_.bytes() == 0 && unsettled_chunks_ == 0 && !rounds_.has_waiting();
  return std::exchange(batch_, {});
}

void Scheduler::open(Order order, const ChunkPointer& chunk) {
  order.id = next_id_++;
  chunk->open_orders.push_back(order.id);
  if (!order.is_forwarded) chunk->tried.push_back(order.reader);
  readers_[order.reader].unread_bytes += order.payload_bytes;
  const bool is_for_all = backlog_.list(order.list).receivers_of(order.place) == nullptr;
  if (is_for_all) rounds_.expect(order.deal, 1);
  open_orders_[order.id] = {order, chunk, is_for_all};
  batch_.orders.push_back(order);
}

Scheduler::OpenOrder Scheduler::close_order(std::uint64_t id) {
  OpenOrder closed = std::move(open_orders_.extract(id).mapped());
  stop_awaiting(closed);
  std::erase(closed.chunk->open_orders, id);
  readers_[closed.order.reader].unread_bytes -= closed.order.payload_bytes;
  return closed;
}

void Scheduler::stop_awaiting(OpenOrder& open_order) {
  if (open_order.is_awaited) rounds_.expect(open_order.order.deal, -1);
  open_order.is_awaited = false;
}

void Scheduler::settle(OpenChunk& chunk) {
  ensure(!chunk.is_settled, "a chunk is sent once");
  chunk.is_settled = true;
  --unsettled_chunks_;
  while (!chunk.open_orders.empty()) {
    const Order needless = close_order(chunk.open_orders.back()).order;
    batch_.notices.push_back({Notice::Kind::withdraw, needless.reader, needless.id});
  }
}

void Scheduler::on_read(const OpenOrder& done, Seconds now) {
  Readers::Reader& reader = readers_[done.order.reader];
  reader.has_delivered |= !done.order.is_forwarded;
  settle(*done.chunk);
  const Shipment shipment{.order = done.order, .message_bytes = reader.rates.message_bytes};
  if (backlog_.list(done.order.list).receivers_of(done.order.place) == nullptr) {
    rounds_.add(shipment, now);
  } else {
    batch_.shipments.push_back(shipment);
  }
}

void Scheduler::on_failed(const OpenOrder& failed) {
  const Order& order = failed.order;
  OpenChunk& chunk = *failed.chunk;
  if (backlog_.list(order.list).is_optional()) {
    settle(chunk);
    return backlog_.note_settled(order);
  }
  if (!order.is_forwarded) {
    ++chunk.failures;
    if (chunk.failures >= std::min<int>(nodes_with_source_, most_readers_tried)) {
      return batch_.notices.push_back({Notice::Kind::give_up, order.reader, order.id});
    }
    readers_.note_failure(order.reader);
    if (!readers_.is_fit(order.reader)) batch_.notices.push_back({Notice::Kind::recall, order.reader});
  }
  queue_again(failed.chunk);
}

// A late node keeps the reads that it has begun, and whoever finishes a chunk first sends it.
void Scheduler::relieve(NodeId node) {
  for (auto& [id, open_order] : open_orders_) {
    if (open_order.order.reader != node || open_order.order.is_forwarded) continue;
    stop_awaiting(open_order);
    queue_again(open_order.chunk);
  }
  batch_.notices.push_back({Notice::Kind::recall, node});
}

void Scheduler::queue_again(const ChunkPointer& chunk) {
  if (!chunk->is_queued) to_deal_again_.push_back(chunk);
  chunk->is_queued = true;
}

void Scheduler::deal_again() {
  const auto is_in_good_hands = [&](std::uint64_t id) {
    return !readers_[open_orders_.at(id).order.reader].is_late;
  };
  for (const ChunkPointer& chunk : std::exchange(to_deal_again_, {})) {
    chunk->is_queued = false;
    if (chunk->is_settled || std::ranges::any_of(chunk->open_orders, is_in_good_hands)) continue;
    const std::optional<NodeId> reader = readers_.best_for(chunk->order.payload_bytes, chunk->tried);
    if (!reader || chunk->open_orders.size() >= most_readers_tried) {
      queue_again(chunk);
      continue;
    }
    Order order = chunk->order;
    order.reader = *reader;
    order.is_forwarded = false;
    open(order, chunk);
  }
}

void Scheduler::deal() {
  const Readers::Capacity capacity = readers_.capacity();
  const double seconds_ahead = std::max(least_seconds_ahead, 2 * readers_.usual_seconds());
  while (backlog_.bytes() > 0) {
    const std::uint64_t chunk_bytes = backlog_.chunk_bytes();
    // No more is dealt ahead than is left, so that the nodes can still be made to finish together.
    const std::uint64_t wanted_bytes =
        std::min({static_cast<std::uint64_t>(capacity.mean_rate * seconds_ahead),
                  backlog_.bytes() / (2 * readers_.size()), sizing_.read_ahead_slots() * chunk_bytes});
    const std::uint64_t bytes_ahead =
        std::max(capacity.is_measured ? wanted_bytes : 0, least_chunks_ahead * chunk_bytes);
    if (!deal_to_all(chunk_bytes, bytes_ahead, capacity)) return;
  }
}

bool Scheduler::deal_to_all(std::uint64_t chunk_bytes, std::uint64_t bytes_ahead,
                            const Readers::Capacity& capacity) {
  std::uint64_t unread_bytes = 0;
  std::uint64_t counted_nodes = 0;
  for (NodeId node; node.value() < readers_.size(); ++node) {
    if (readers_[node].is_late) continue;
    unread_bytes += std::min(readers_[node].unread_bytes, 2 * bytes_ahead);
    if (readers_.is_fit(node) || readers_[node].unread_bytes > 0) ++counted_nodes;
  }
  if (unread_bytes > 0 && unread_bytes >= counted_nodes * bytes_ahead) return false;

  const std::uint64_t lane_bytes = unread_bytes + rounds_.bytes() + capacity.nodes * chunk_bytes;
  ++deals_;
  bool has_dealt = false;
  for (NodeId node; node.value() < readers_.size(); ++node) {
    std::optional<Order> order;
    if (readers_[node].unread_bytes < 2 * bytes_ahead) order = backlog_.take_forwarded(node, chunk_bytes);
    if (!order && readers_.is_fit(node)) {
      const std::uint64_t bytes = bytes_for(node, chunk_bytes, lane_bytes, capacity);
      if (bytes > 0) order = backlog_.take_from_source(node, bytes);
    }
    if (!order) continue;
    order->deal = deals_;
    open(*order, std::make_shared<OpenChunk>(OpenChunk{*order}));
    ++unsettled_chunks_;
    has_dealt = true;
  }
  return has_dealt;
}

// A chunk need not be read before the `lane_bytes` that are ahead of it have been read and sent. So where the
// network is the bottleneck, even a rather slow reader gets full chunks.
std::uint64_t Scheduler::bytes_for(NodeId node, std::uint64_t chunk_bytes, std::uint64_t lane_bytes,
                                   const Readers::Capacity& capacity) const {
  const Readers::Reader& reader = readers_[node];
  const bool is_slow = reader.rates.source > 0 && reader.rates.source < slow_rate_ratio * capacity.mean_rate;
  const double share = is_slow ? reader.rates.source / capacity.rate : 1.0 / capacity.nodes;
  const double allowed_bytes = tolerated_slowness * share * static_cast<double>(lane_bytes);
  const double free_bytes = allowed_bytes - static_cast<double>(reader.unread_bytes);
  if (free_bytes >= block_bytes)
    return std::min(chunk_bytes, static_cast<std::uint64_t>(free_bytes) / block_bytes * block_bytes);
  // A very slow node shows with one block at a time whether it has recovered, as long as nobody will wait for
  // it.
  const bool has_time = share * static_cast<double>(backlog_.bytes() + lane_bytes) > 2 * block_bytes;
  return reader.unread_bytes == 0 && has_time ? block_bytes : 0;
}

}  // namespace datastage
