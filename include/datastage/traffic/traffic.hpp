#pragma once

#include "datastage/stage/stage.hpp"

namespace datastage {

/// A transport with a pool that is cut into bays, each large enough for a round.
class TrafficLink {
 public:
  /// Collective over the transport's group, in which this rank is `node`. A `spin`ning link is polled without
  /// pause.
  TrafficLink(std::unique_ptr<Transport> transport, const Sizing& sizing, int node, bool spin);

  [[nodiscard]] int nodes() const { return sizing_.grid.nodes(); }

  /// Collective over the world. Moves `bytes` of generated data to every node of the group, checks them and
  /// returns how long this rank took. All ranks of a group pass the same `bytes`, which may be 0.
  Seconds carry(Job& job, std::uint64_t bytes, Waits& waits);

  /// Collective over the group.
  void close() { transport_->close(); }

 private:
  class Flow;

  std::unique_ptr<Transport> transport_;
  Sizing sizing_;
  int node_;
  bool spin_;
  std::size_t bays_;
  std::span<std::byte> pool_;
  std::vector<std::vector<int>> columns_;  ///< The nodes of each.
  std::uint64_t rounds_started_ = 0;
};

/// Collective over the world. --network-only: the lanes share `options.network_bytes` as they would a
/// dataset.
void network_only(Job& job, const Options& options, const MakeTransport& make_transport, bool rdma,
                  Tally& tally);

}  // namespace datastage
