#pragma once

#include "datastage/engine/engine.hpp"

namespace datastage {

/// Collective over the world. Moves `bytes` of generated data to every node of the exchange, as a file would
/// move, checks them and returns how long this rank took. The nodes of an exchange agree on `bytes`, which
/// may be 0.
Seconds carry_traffic(Job& job, Exchange& exchange, std::uint64_t bytes, PipelineStats& stats);

/// Collective over the world. --network-only: the lanes share Options::network_bytes equally.
void network_only(Engine& engine);

}  // namespace datastage
