#pragma once

#include <string>
#include <vector>

#include "datastage/transport/nccl/api.hpp"
#include "datastage/transport/nccl/gpu_params.hpp"

namespace datastage {

/// Given the GPUs that each rank of a node may use, nearest first, deals out one each.
/// A rank for which none is left gets "".
[[nodiscard]] std::vector<std::string> deal_gpus(const std::vector<std::vector<std::string>>& choices);

/// "2.28.9" for 22809.
[[nodiscard]] std::string format_nccl_version(std::uint64_t code);

/// CUDA and NCCL, and the GPU that this rank uses once it has taken one. Failures throw Error.
class Gpu {
 public:
  /// Loads the libraries, and finds the visible GPUs that meet `wanted`, of which there must be one.
  explicit Gpu(const GpuParams& wanted);
  Gpu(const Gpu&) = delete;
  ~Gpu();

  /// Their PCI bus ids: first those in `nearest`, in its order.
  [[nodiscard]] std::vector<std::string> choices(const std::vector<std::string>& nearest) const;
  /// Settles on one of choices(), which may take seconds, and calls set_device().
  void take(const std::string& bus_id);
  /// CUDA keeps a current device for each thread, so every thread that uses the GPU calls this first.
  void set_device() const { cuda.set_context(context_); }
  /// How much of that device's memory datastage may allocate.
  [[nodiscard]] std::size_t budget_bytes() const;

  const CudaApi cuda;
  const NcclApi nccl;
  int nccl_version = 0;  ///< As 22809 for 2.28.9.

 private:
  std::vector<GpuFacts> suitable_;
  int device_ = 0;
  CUctx_st* context_ = nullptr;
};

}  // namespace datastage
