#pragma once

#include <memory>

#include "datastage/job/job.hpp"
#include "datastage/schedule/grid.hpp"
#include "datastage/transport/nccl/gpu.hpp"
#include "datastage/transport/transport.hpp"

namespace datastage {

/// How much device memory the transport allocates for chunks of up to `slot_bytes`.
[[nodiscard]] std::size_t device_bytes_needed(const Grid& grid, std::size_t slot_bytes);

/// Collective over the world. Connects each lane through the GPUs that its ranks have taken.
/// A surplus rank passes no GPU and gets no transport.
[[nodiscard]] std::unique_ptr<Transport> nccl_transport(Job& job, const Grid& grid, std::unique_ptr<Gpu> gpu);

}  // namespace datastage
