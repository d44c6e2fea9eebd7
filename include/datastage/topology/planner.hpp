#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "datastage/topology/machine.hpp"
#include "datastage/topology/rails.hpp"

namespace datastage {

/// What a rank's CPUs and memory are to be close to.
enum class Near : std::uint8_t { nic, gpu };

enum class CpuShare : std::uint8_t {
  node,             ///< Every CPU nearby, shared with the other ranks there.
  exclusive,        ///< Cores of its own, as far as they go round.
  exclusive_nosmt,  ///< One hardware thread of each of those.
};

struct BindingGoal {
  int ranks = 1;
  Near near = Near::nic;
  CpuShare share = CpuShare::node;
  double cores_wanted = 1;  ///< Ranks that would be left with fewer each look further afield.
};

struct RankBinding {
  std::vector<Port> ports;  ///< The nearest first. Empty only if there is no usable rail.
  IdSet cpus;
  IdSet numa;
  std::optional<GpuDevice> gpu;
};

/// The binding of each local rank. A pure function, so every rank computes the same answer unaided.
/// Every usable rail is used, and the loads of any two differ by one rank at most.
[[nodiscard]] std::vector<RankBinding> plan_binding(const Machine& machine, const Rails& rails,
                                                    const BindingGoal& goal);

/// Programs take the GPU of their local rank; neighbouring ranks share one if they must.
[[nodiscard]] std::size_t gpu_index_of_rank(std::size_t rank, std::size_t ranks, std::size_t gpus);

/// Every GPU, the nearest first.
[[nodiscard]] std::vector<GpuDevice> gpus_by_distance(const Machine& machine, const Locality& from);

}  // namespace datastage
