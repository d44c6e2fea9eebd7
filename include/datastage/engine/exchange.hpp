#pragma once

#include "datastage/engine/options.hpp"
#include "datastage/schedule/schedule.hpp"
#include "datastage/transport/transport.hpp"

namespace datastage {

/// A rank's transport within a group of nodes, and the slots of its pool.
struct Exchange {
  std::unique_ptr<Transport> transport;
  Sizing sizing;      ///< The most that the options allow, until fit().
  int node = 0;       ///< This rank's place in the group.
  bool rdma = false;  ///< On every node. It must then be polled without pause.
  std::string backend = "mpi";
  std::span<std::byte> pool;

  /// Makes the sizing no larger than `share` calls for.
  void fit(const Share& share);
  [[nodiscard]] std::uint64_t pool_bytes() const { return sizing.slots * sizing.slot_bytes; }
  void allocate() { pool = transport->allocate(pool_bytes(), sizing.slot_bytes); }
  [[nodiscard]] std::size_t offset_of(std::size_t slot) const { return slot * sizing.slot_bytes; }
};

/// Collective over the world. For this rank's lane, with the backend that the options ask for.
[[nodiscard]] Exchange lane_exchange(Job& job, const Options& options, const Binding& binding);

/// Collective over `group`, which has one rank of each of its nodes.
[[nodiscard]] Exchange mpi_exchange(Comm& group, const Options& options, bool rdma);

}  // namespace datastage
