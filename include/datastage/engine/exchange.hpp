#pragma once

#include <memory>

#include "datastage/model/share.hpp"
#include "datastage/schedule/sizing.hpp"
#include "datastage/transport/transport.hpp"

namespace datastage {

/// A rank's transport within a group of nodes, and its pool of slots.
struct Exchange {
  /// Makes the sizing no larger than `share` calls for.
  void fit(const Share& share);
  [[nodiscard]] std::uint64_t pool_bytes() const { return sizing.slots * sizing.slot_bytes; }
  void allocate() { pool = transport->allocate(pool_bytes(), sizing.slot_bytes); }

  std::unique_ptr<Transport> transport;
  Sizing sizing;      ///< The most that the options allow, until fit().
  NodeId node;        ///< This rank's place in the group.
  bool rdma = false;  ///< On every node. The transport must then be polled without pause.
  std::span<std::byte> pool;
};

}  // namespace datastage
