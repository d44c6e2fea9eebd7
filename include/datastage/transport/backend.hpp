#pragma once

#include <memory>

#include "datastage/job/job.hpp"
#include "datastage/schedule/sizing.hpp"
#include "datastage/topology/bind_self.hpp"
#include "datastage/transport/nccl/gpu_params.hpp"
#include "datastage/transport/transport.hpp"

namespace datastage {

enum class Backend : std::uint8_t { mpi, nccl, automatic };

/// What --backend and --gpu-params ask for.
struct BackendRequest {
  Backend backend = Backend::mpi;
  GpuParams gpu;
};

/// From the options' values, of which `backend` is a valid choice. Throws Error with Exit::usage.
[[nodiscard]] BackendRequest backend_request(const std::optional<std::string>& backend,
                                             const std::optional<std::string>& gpu_params);

/// Collective over the world. The lane's NCCL transport, or null if MPI is to carry the data, as it is for a
/// surplus rank. Where a node does not qualify or cannot connect, Backend::nccl fails the job and
/// Backend::automatic says why. Backend::mpi loads nothing.
[[nodiscard]] std::unique_ptr<Transport> nccl_if_chosen(Job& job, const BackendRequest& request,
                                                        const Sizing& sizing, const Binding& binding);

}  // namespace datastage
