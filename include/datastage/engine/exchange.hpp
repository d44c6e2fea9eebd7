#pragma once

#include <memory>

#include "datastage/comm/comm.hpp"
#include "datastage/schedule/sizing.hpp"
#include "datastage/transport/relay.hpp"
#include "datastage/transport/transport.hpp"

namespace datastage {

/// A rank's connections within a group of nodes, and its pool of slots.
struct Exchange {
  /// Makes the sizing no larger than `blocks` call for, unless the pool exists already.
  void fit(std::uint64_t blocks);
  [[nodiscard]] std::uint64_t pool_bytes() const { return sizing.slots * sizing.slot_bytes; }
  void allocate() { pool = transport->allocate(pool_bytes(), sizing.slot_bytes); }
  /// This rank's place in the group.
  [[nodiscard]] NodeId node() const { return NodeId{comm->rank()}; }

  /// For short messages. Its tree is wide, since each hop may queue behind data.
  std::unique_ptr<Comm> comm;
  std::unique_ptr<Transport> transport;  ///< For what all nodes need.
  std::unique_ptr<Relay> relay;          ///< For the rest. Null on one node.
  Sizing sizing;                         ///< The most that the options allow, until fit().
  bool rdma = false;                     ///< On every node.
  bool spins =
      false;  ///< The transport is polled without pause, as RDMA wants, on a core that can be spared.
  std::span<std::byte> pool;
  /// The offsets of slots that a read which hangs may still write to.
  std::vector<std::size_t> lost_slots;
};

}  // namespace datastage
