#pragma once

#include <deque>
#include <map>

#include "datastage/engine/rate_meter.hpp"
#include "datastage/engine/slot_pool.hpp"

namespace datastage {

/// Carries out this node's orders. It decides how many reads are in flight and how much lies ready, and
/// measures the source. For the main thread.
class OrderQueue {
 public:
  /// How the rest of the pipeline is doing.
  struct Downstream {
    double own_rate = 0;  ///< This node's part of what the lane has moved, in bytes a second.
    std::span<const SlotPointer> being_written;
  };

  /// If `may_fail`, other nodes can take over what this one cannot read.
  OrderQueue(Job& job, Exchange& exchange, SlotPool& pool, PipelineStats& stats, bool may_fail)
      : job_{job}, exchange_{exchange}, pool_{pool}, stats_{stats}, may_fail_{may_fail} {}
  OrderQueue(const OrderQueue&) = delete;
  ~OrderQueue();

  void add(const Order& order, const Work& work);
  void withdraw(std::uint64_t order);
  /// Returns the orders for the source that have not begun.
  void recall();
  /// Throws the error of an order that has failed.
  [[noreturn]] void give_up(std::uint64_t order) const { throw Error{errors_.at(order)}; }

  /// Notes the reads that have finished.
  void collect();
  void start_reads(const Downstream& downstream);

  /// The slot of an order that has been read. It counts against this node's reserve until it is released.
  [[nodiscard]] const SlotPointer& slot_of(std::uint64_t order) const { return ready_.at(order); }
  void release(std::uint64_t order) { ready_.erase(order); }
  [[nodiscard]] const std::map<std::uint64_t, SlotPointer>& ready() const { return ready_; }

  [[nodiscard]] bool is_reading() const { return !reading_.empty(); }
  [[nodiscard]] bool has_waiting_orders() const { return !waiting_.empty(); }
  /// Fills in what concerns the source.
  void describe(NodeRates& rates) const;
  /// Why other nodes have had to read for this one, if they have.
  [[nodiscard]] std::optional<std::string> trouble() const;

  std::vector<Receipt> receipts;  ///< For the caller to take, and to complete with node and rates.

 private:
  void finish(const SlotPointer& slot);
  [[nodiscard]] bool has_read_enough(const Downstream& downstream) const;
  [[nodiscard]] bool is_storage_busy(const Order& next, const Downstream& downstream) const;

  Job& job_;
  Exchange& exchange_;
  SlotPool& pool_;
  PipelineStats& stats_;
  const bool may_fail_;
  std::deque<std::pair<Order, Work>> waiting_;
  std::vector<SlotPointer> reading_;
  std::map<std::uint64_t, SlotPointer> ready_;  ///< By order.
  std::map<std::uint64_t, Error> errors_;       ///< Likewise.
  RateMeter source_{stats_.source};
  double read_seconds_ = 0;
  bool has_read_any_ = false;
  const Clock::time_point started_ = Clock::now();
};

}  // namespace datastage
