#pragma once

#include <memory>

#include "datastage/plan/grid.hpp"
#include "datastage/sys/clock.hpp"
#include "datastage/transport/nccl/gpu.hpp"
#include "datastage/transport/transport.hpp"

namespace datastage {

/// A rank's place in its lane.
struct NcclLane {
  Grid grid;
  int node = 0;
  NcclId team_id;
  NcclId column_id;  ///< Unused if the grid is a single team.
  Seconds deadline;  ///< The longest wait for NCCL to finish anything.
};

/// The transport allocates this many times the largest parcel on the device.
[[nodiscard]] std::size_t parcels_on_device(const Grid& grid);

/// Carries rounds through `gpu`, which the calling thread has taken. It connects in the background.
[[nodiscard]] std::unique_ptr<Transport> make_nccl_transport(std::unique_ptr<Gpu> gpu, const NcclLane& lane);

}  // namespace datastage
