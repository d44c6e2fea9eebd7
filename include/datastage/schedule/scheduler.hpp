#pragma once

#include <map>

#include "datastage/schedule/backlog.hpp"
#include "datastage/schedule/readers.hpp"
#include "datastage/schedule/rounds.hpp"

namespace datastage {

/// Decides for one lane who reads each chunk, and when it is sent. It is pure: receipts and the time go in,
/// and batches come out.
///
/// All nodes get equal chunks in turn, since that keeps all links equally busy, unless a node has lately
/// delivered much less than the others. Only a chunk that has been read enters a round, so no round waits for
/// a slow reader. A read that fails or is late goes to another node as well.
class Scheduler {
 public:
  /// The first `nodes_with_source` nodes can read the source.
  Scheduler(const Sizing& sizing, int nodes_with_source);

  void add(std::shared_ptr<const ReadList> list);
  /// No further list will come.
  void close();
  void hear(const Receipt& receipt, Seconds now);
  /// The oldest round that goes to all nodes is over.
  void note_round_finished();

  /// What has become due. It may be empty. After the last batch, there are no others.
  [[nodiscard]] Batch next_batch(Seconds now);

  [[nodiscard]] const Readers& readers() const { return readers_; }
  [[nodiscard]] std::uint64_t undealt_bytes() const { return backlog_.bytes(); }

 private:
  /// A chunk that has been dealt, but not read.
  struct OpenChunk {
    Order order;  ///< The first.
    std::vector<std::uint64_t> open_orders;
    std::vector<NodeId> tried;  ///< The nodes that have it, or have failed at it.
    int failures = 0;
    bool is_queued = false;  ///< In `to_deal_again_`.
    bool is_settled = false;
  };
  using ChunkPointer = std::shared_ptr<OpenChunk>;

  struct OpenOrder {
    Order order;
    ChunkPointer chunk;
    bool is_awaited = false;  ///< By Rounds.
  };

  void open(Order order, const ChunkPointer& chunk);
  [[nodiscard]] OpenOrder close_order(std::uint64_t id);
  void stop_awaiting(OpenOrder& open_order);
  void settle(OpenChunk& chunk);
  void on_read(const OpenOrder& done, Seconds now);
  void on_failed(const OpenOrder& failed);
  void relieve(NodeId node);
  void queue_again(const ChunkPointer& chunk);

  void deal_again();
  void deal();
  /// Deals at most one chunk to each node. Returns whether it dealt any.
  bool deal_to_all(std::uint64_t chunk_bytes, std::uint64_t bytes_ahead, const Readers::Capacity& capacity);
  /// The nodes that read badly or not at all.
  [[nodiscard]] std::vector<NodeId> find_weak_readers(const Readers::Capacity& capacity) const;
  /// A node reads what it needs itself first, and last what weak readers need.
  [[nodiscard]] std::optional<Order> take_for(NodeId reader, std::uint64_t bytes,
                                              std::vector<NodeId>& weak_readers);
  /// Less than `chunk_bytes`, or 0, if the node would fall behind the others.
  [[nodiscard]] std::uint64_t bytes_for(NodeId node, std::uint64_t chunk_bytes, std::uint64_t lane_bytes,
                                        const Readers::Capacity& capacity) const;

  Sizing sizing_;
  int nodes_with_source_;
  Backlog backlog_;
  Readers readers_;
  Rounds rounds_;
  std::map<std::uint64_t, OpenOrder> open_orders_;
  std::vector<ChunkPointer> to_deal_again_;
  std::uint64_t unsettled_chunks_ = 0;
  std::uint64_t next_id_ = 1;
  std::uint64_t deals_ = 0;
  Seconds now_{};  ///< At the latest batch.
  Batch batch_;
  bool has_news_ = false;
};

}  // namespace datastage
