#pragma once

#include <deque>

#include "datastage/comm/stream.hpp"
#include "datastage/engine/link_probe.hpp"
#include "datastage/engine/transfers.hpp"
#include "datastage/schedule/scheduler.hpp"
#include "datastage/schedule/slow_nodes.hpp"
#include "datastage/transport/poll_effort.hpp"

namespace datastage {

/// Moves lists of extents on one node of a lane. Reading, sending and writing all go on at once.
///
/// The lane's first node runs the Scheduler too. Its batches flow down the lane's tree, and the nodes'
/// receipts flow up.
class Pipeline final : public Driver {
 public:
  struct Settings {
    int nodes_with_source = 1;  ///< The first ones of the exchange.
    int spare_nodes = 0;        ///< How many may be dropped for being slow.
    double part_per_node = 1;   ///< Of the bytes, what one node receives and writes.
  };

  Pipeline(Job& job, Exchange& exchange, const Settings& settings, PipelineStats& stats);

  /// All nodes add the same lists in the same order. The pipeline may be polled in between.
  void add(Work work);
  /// No further list will come.
  void close();

  /// For a ChunkIo that only queues what arrives. While its queue is backed up, time counts as writing.
  void set_backed_up(bool is_backed_up) { is_backed_up_ = is_backed_up; }

  State poll() override;
  [[nodiscard]] Progress progress() const override;
  void keep_work() override;
  bool drain() override;

  /// On the first node. The bytes that no node has been asked to read yet.
  [[nodiscard]] std::uint64_t undealt_bytes() const { return scheduler_ ? scheduler_->undealt_bytes() : 0; }
  /// Why other nodes have had to read for this one, if they have.
  [[nodiscard]] std::optional<std::string> trouble() const { return orders_.trouble(); }
  /// From its construction to the latest poll.
  [[nodiscard]] Seconds duration() const { return polled_ - started_; }

 private:
  void account_for_time();
  void send_receipts();
  void schedule(std::size_t rounds_finished);
  void follow_batches();
  void follow(const Notice& notice);
  [[nodiscard]] const Work& work_of(const Order& order) const {
    return works_.at(order.list - retired_lists_);
  }

  Job& job_;
  Exchange& exchange_;
  const Settings settings_;
  PipelineStats& stats_;
  std::deque<Work> works_;
  std::uint32_t retired_lists_ = 0;
  bool is_backed_up_ = false;
  std::uint64_t total_bytes_ = 0;

  Stream stream_{*exchange_.comm};
  LinkProbe link_probe_{*exchange_.comm};
  SlotPool pool_{exchange_};
  OrderQueue orders_{job_, exchange_, pool_, stats_, settings_.nodes_with_source > 1};
  Transfers transfers_{job_, exchange_, pool_, orders_, stats_};
  // On the first node:
  std::optional<Scheduler> scheduler_;
  SlowNodes slow_nodes_{settings_.spare_nodes, settings_.part_per_node};

  const Clock::time_point started_ = Clock::now();
  Clock::time_point polled_ = started_;
  Clock::time_point stream_polled_ = started_;
  Clock::time_point rates_sent_ = started_;
  std::optional<PollEffort> since_poll_;  ///< From close() on, when the main thread does nothing else.
};

}  // namespace datastage
