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
  std::optional<GpuSlot> gpu;
};

/// The binding of each local rank. A pure function, so every rank computes the same answer unaided.
/// Every usable rail is used, and the loads of any two differ by one rank at most.
[[nodiscard]] std::vector<RankBinding> plan_binding(const Machine& machine, const Rails& rails,
                                                    const BindingGoal& goal);

/// Every GPU, the nearest to `place` first.
[[nodiscard]] std::vector<GpuSlot> gpus_by_nearness(const Machine& machine, const Locality& place);

}  // namespace datastage
