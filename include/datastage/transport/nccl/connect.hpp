#pragma once

#include <memory>
#include <string>

#include "datastage/job/job.hpp"
#include "datastage/transport/nccl/nccl_transport.hpp"

namespace datastage {

struct NcclRoute {
  const char* network = nullptr;  ///< As NcclConfig::net_name.
  Seconds patience{};
};

struct NcclConnection {
  bool has_succeeded = false;  ///< The same on every rank.
  std::unique_ptr<Transport> transport;
  std::string obstacle;  ///< What has gone wrong on this rank, if anything.
};

/// Collective over the world. Connects each lane through the GPUs that its ranks have taken. A surplus rank
/// passes no GPU and gets no transport. If NCCL fails anywhere, every rank aborts it, and the job can go on.
[[nodiscard]] NcclConnection connect_nccl(Job& job, const Grid& grid, std::unique_ptr<Gpu> gpu,
                                          const NcclRoute& route);

}  // namespace datastage
