#pragma once

#include <memory>

#include "datastage/schedule/grid.hpp"
#include "datastage/sys/clock.hpp"
#include "datastage/transport/nccl/gpu.hpp"
#include "datastage/transport/nccl/links.hpp"
#include "datastage/transport/transport.hpp"

namespace datastage {

/// How much device memory the transport allocates for chunks of up to `slot_bytes`.
[[nodiscard]] std::size_t device_bytes_needed(const Grid& grid, std::size_t slot_bytes);

/// A transport that may be used once it is connected. Until then it can be destroyed at any time.
class ConnectingTransport : public Transport {
 public:
  /// Makes progress without waiting. Throws Error if it cannot connect.
  [[nodiscard]] virtual bool is_connected() = 0;
};

/// Collective over the lane; never waits. Starts to connect through the GPU that this rank has taken.
[[nodiscard]] std::unique_ptr<ConnectingTransport> start_nccl_transport(std::unique_ptr<Gpu> gpu,
                                                                        const Grid& grid, NodeId node,
                                                                        const NcclInvitation& invitation,
                                                                        Seconds timeout);

}  // namespace datastage
