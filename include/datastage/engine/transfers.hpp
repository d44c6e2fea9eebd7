#pragma once

#include <deque>

#include "datastage/engine/order_queue.hpp"

namespace datastage {

/// Takes this node through the rounds in which it has a part, in the order in which the scheduler has
/// announced them, and has what arrives written. For the main thread.
class Transfers {
 public:
  Transfers(Job& job, const Exchange& exchange, SlotPool& pool, OrderQueue& orders, PipelineStats& stats);

  void add(const Shipment& shipment, const Work& work);
  /// Returns how many rounds that go to all nodes have finished meanwhile.
  [[nodiscard]] std::size_t poll();

  /// The job is about to fail, so poll() starts no further round.
  void hold() { is_held_ = true; }
  /// How many of the lane's rounds lie before the first that this node has yet to start.
  [[nodiscard]] std::uint64_t rounds_started() const { return rounds_started_; }
  /// After a failure. Sends and receives whatever lies in the slots, until the lane's first `rounds` are
  /// over.
  void complete_rounds(std::uint64_t rounds);

  [[nodiscard]] bool is_in_transit() const { return !in_transit_.empty(); }
  [[nodiscard]] bool is_idle() const {
    return announced_.empty() && in_transit_.empty() && being_written_.empty();
  }
  /// The member of Waits for what holds up the next round, if `more_may_come`, or else the end.
  [[nodiscard]] double Waits::*obstacle(bool more_may_come) const;
  [[nodiscard]] std::span<const SlotPointer> being_written() const { return being_written_; }
  /// Of the lane's chunks, which have been written here or have passed this node by.
  [[nodiscard]] std::uint64_t done_bytes() const { return done_bytes_; }
  [[nodiscard]] double disk_rate() const { return disk_.rate(); }

 private:
  struct Round {
    std::uint64_t number = 0;
    std::vector<std::pair<Order, Work>> chunks;
    std::size_t message_bytes = 0;
    std::optional<Route> route;  ///< Unless it goes to all nodes.
    bool is_needed = true;       ///< Otherwise this node only sends it.
    std::vector<SlotPointer> slots;
    std::uint64_t position = 0;  ///< Among all that its Transport or Relay has begun.
  };

  [[nodiscard]] bool is_link_full() const;
  [[nodiscard]] bool has_slots_for(const Round& round) const;
  [[nodiscard]] bool is_local(const Round& round) const {
    return round.route && !round.route->from && round.route->to.empty();
  }
  void start_next();
  /// Removes the rounds that are over from `in_transit_`.
  [[nodiscard]] std::vector<Round> take_finished();
  void free_written_slots();

  Job& job_;
  const Exchange& exchange_;
  SlotPool& pool_;
  OrderQueue& orders_;
  PipelineStats& stats_;
  bool is_held_ = false;
  Round forming_;
  std::deque<Round> announced_;
  std::deque<Round> in_transit_;
  std::vector<SlotPointer> being_written_;
  std::uint64_t rounds_announced_ = 0;
  std::uint64_t rounds_started_ = 0;
  // Earlier pipelines may have used the same Transport and Relay.
  std::uint64_t transport_position_;
  std::uint64_t relay_position_;
  std::uint64_t done_bytes_ = 0;
  RateMeter disk_{stats_.disk};
};

}  // namespace datastage
