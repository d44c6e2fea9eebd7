#pragma once

#include "datastage/topology/machine.hpp"

namespace datastage {

/// Those of `gpus`, which are in PCI order, that CUDA or ROCm will show this process, in their order.
/// All of them if the environment names one that cannot be identified.
[[nodiscard]] std::vector<GpuDevice> visible_gpus(const std::vector<GpuDevice>& gpus);

}  // namespace datastage
