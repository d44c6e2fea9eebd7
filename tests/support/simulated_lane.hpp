#pragma once

#include <algorithm>
#include <cmath>
#include <deque>
#include <functional>
#include <map>
#include <vector>

#include "datastage/schedule/scheduler.hpp"
#include "datastage/sys/assert.hpp"

namespace datastage {

/// Nodes that follow a Scheduler in simulated time. Each reads one chunk after another, and sending is free.
class SimulatedLane {
 public:
  struct Node {
    double rate = 50e6;
    double fails_from = HUGE_VAL;  ///< The time from which its reads of the source fail,
    double hangs_from = HUGE_VAL;  ///< or hang.
    bool has_damaged_copy = false;
  };

  /// The first `with_source` nodes can read the source.
  SimulatedLane(const Sizing& sizing, std::vector<Node> nodes, int with_source)
      : scheduler_{sizing, with_source}, nodes_{std::move(nodes)}, queues_(nodes_.size()) {}

  /// Runs until the last batch, until the scheduler gives up, or for an hour.
  void run(std::shared_ptr<const ReadList> list) {
    list_ = std::move(list);
    scheduler_.add(list_);
    scheduler_.close();
    for (; !has_ended && !has_given_up && seconds < 3600; seconds += tick_seconds) {
      follow(scheduler_.next_batch(Seconds{seconds}));
      for (NodeId node; node.index() < nodes_.size(); ++node) read_for_a_tick(node);
    }
  }

  std::function<void(const Batch&)> on_batch = [](const Batch& /*batch*/) {};
  /// Whether the source itself is at fault for a chunk.
  std::function<bool(const Order&)> is_unreadable = [](const Order& /*order*/) { return false; };

  double seconds = 0;
  std::uint64_t source_bytes = 0;
  bool has_ended = false;
  bool has_given_up = false;

 private:
  static constexpr double tick_seconds = 0.05;

  struct Queue {
    std::deque<Order> orders;  ///< The first is being read.
    double read_bytes = 0;
    double read_seconds = 0;
    NodeRates rates;
  };

  void follow(const Batch& batch) {
    on_batch(batch);
    for (const Shipment& shipment : batch.shipments) {
      const auto order = read_orders_.extract(shipment.order.id);
      ensure(order && order.mapped() == shipment.order.reader, "only what a node has read is sent");
      if (shipment.ends_round && is_for_all(shipment)) scheduler_.note_round_finished();
    }
    for (const Notice& notice : batch.notices) follow(notice);
    for (const Order& order : batch.orders) queues_[order.reader.index()].orders.push_back(order);
    has_ended = batch.is_last;
  }

  void follow(const Notice& notice) {
    has_given_up |= notice.kind == Notice::Kind::give_up;
    std::deque<Order>& orders = queues_[notice.node.index()].orders;
    for (std::size_t at = orders.size(); at > 1; --at) {
      const Order order = orders[at - 1];
      const bool is_recalled = notice.kind == Notice::Kind::recall && !order.is_forwarded;
      if (is_recalled) report(notice.node, Receipt::Kind::returned, order.id);
      if (is_recalled || order.id == notice.order) orders.erase(orders.begin() + static_cast<int>(at) - 1);
    }
  }

  void read_for_a_tick(NodeId id) {
    const Node& node = nodes_[id.index()];
    Queue& queue = queues_[id.index()];
    if (queue.orders.empty()) return;
    queue.read_seconds += tick_seconds;
    if (seconds < node.hangs_from) queue.read_bytes += node.rate * tick_seconds;
    while (!queue.orders.empty() && queue.read_bytes >= static_cast<double>(queue.orders[0].payload_bytes)) {
      finish_read(id);
    }
    if (queue.orders.empty()) queue.read_bytes = 0;
    queue.rates.overdue_seconds = queue.read_seconds;
    if (queue.read_seconds > 0.5) report(id, Receipt::Kind::rates_only, 0);
  }

  void finish_read(NodeId id) {
    const Node& node = nodes_[id.index()];
    Queue& queue = queues_[id.index()];
    const Order order = queue.orders.front();
    queue.orders.pop_front();
    queue.read_bytes -= static_cast<double>(order.payload_bytes);
    queue.rates = {.source = node.rate, .read_seconds = std::max(queue.read_seconds, tick_seconds)};
    queue.read_seconds = 0;
    const bool has_failed =
        order.is_forwarded ? node.has_damaged_copy : seconds >= node.fails_from || is_unreadable(order);
    if (!has_failed) read_orders_[order.id] = id;
    if (!has_failed && !order.is_forwarded) source_bytes += order.payload_bytes;
    report(id, has_failed ? Receipt::Kind::failed : Receipt::Kind::read, order.id);
  }

  void report(NodeId node, Receipt::Kind kind, std::uint64_t order) {
    scheduler_.hear({kind, node, order, queues_[node.index()].rates}, Seconds{seconds});
  }

  [[nodiscard]] bool is_for_all(const Shipment& shipment) const {
    return list_->receivers_of(shipment.order.place) == nullptr;
  }

  Scheduler scheduler_;
  std::shared_ptr<const ReadList> list_;
  std::vector<Node> nodes_;
  std::vector<Queue> queues_;
  std::map<std::uint64_t, NodeId> read_orders_;
};

}  // namespace datastage
