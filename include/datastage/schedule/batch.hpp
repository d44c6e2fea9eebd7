#pragma once

#include <string>
#include <vector>

#include "datastage/schedule/chunk.hpp"

namespace datastage {

// What a lane's scheduler and its nodes tell each other.

/// Has a node read a chunk.
struct Order {
  static constexpr std::uint64_t far_from_edge = UINT64_MAX;

  std::uint64_t id = 0;
  std::uint64_t deal =
      0;  ///< The chunks of one deal, which has at most one for each node, have the same number.
  NodeId reader;
  std::uint32_t list = 0;  ///< Lists are numbered as they are added.
  ChunkPlace place;
  std::uint64_t payload_bytes = 0;
  /// From this chunk to the nearer end of the work. Nothing overlaps the first and last reads, so they taper.
  std::uint64_t bytes_from_edge = 0;
  bool is_forwarded = false;  ///< It comes from the reader's own copy, not from the source.
};

/// A chunk that has been read, and is now to be sent.
struct Shipment {
  Order order;
  /// The chunks that go to all nodes travel in rounds, with at most one for each column of the Grid. Any
  /// other chunk is a round of its own.
  bool ends_round = true;
  std::uint32_t message_bytes =
      0;  ///< All nodes cut a round into messages of the size that its first chunk has.
};

/// Any other word of the scheduler to a node.
struct Notice {
  enum class Kind : std::uint8_t {
    withdraw,     ///< The order is no longer needed.
    recall,       ///< Return the orders for the source that have not begun.
    give_up,      ///< The order has failed on another node too, so fail the job with its error.
    probe_links,  ///< For all nodes.
    drop_for_nic,
    drop_for_disk,
  };

  Kind kind = Kind::withdraw;
  NodeId node;
  std::uint64_t order = 0;
  double slowdown = 0;  ///< By how many times a node that is dropped would slow the run.
};

/// The next part of the schedule. Every node of the lane gets all of it.
struct Batch {
  std::vector<Order> orders;
  std::vector<Shipment> shipments;
  std::vector<Notice> notices;
  std::uint32_t lists = 0;          ///< How many a node must have before it can follow this batch.
  std::uint32_t retired_lists = 0;  ///< No later batch refers to the lists before this one.
  bool is_last = false;

  [[nodiscard]] bool empty() const {
    return orders.empty() && shipments.empty() && notices.empty() && !is_last;
  }
};

/// How a node is doing. A rate is in bytes a second while there was work, and is 0 until it has been
/// measured.
struct NodeRates {
  double source = 0;
  double disk = 0;
  double link = 0;                  ///< To the next node of the lane.
  double read_seconds = 0;          ///< What its reads of the source have lately taken.
  double overdue_seconds = 0;       ///< The age of its oldest read of the source.
  std::uint32_t message_bytes = 0;  ///< What suits its transport.
};

/// A node's word to the scheduler.
struct Receipt {
  enum class Kind : std::uint8_t { rates_only, read, failed, returned };

  Kind kind = Kind::rates_only;
  NodeId node;
  std::uint64_t order = 0;
  NodeRates rates;
};

[[nodiscard]] std::string pack_batch(const Batch& batch);
[[nodiscard]] Batch unpack_batch(std::string_view bytes);

}  // namespace datastage
