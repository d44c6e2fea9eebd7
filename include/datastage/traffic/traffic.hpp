#pragma once

#include "datastage/stage/stage.hpp"

namespace datastage {

/// Collective over the world. Moves `bytes` of generated data to every node of the exchange's group, as a
/// file would move, checks them and returns how long this rank took.
/// A group agrees on `bytes`, which may be 0.
Seconds carry_traffic(Job& job, const Exchange& exchange, std::uint64_t bytes, Waits& waits);

/// Collective over the world. --network-only: the lanes share `options.network_bytes` equally.
void network_only(Job& job, const Options& options, const Binding& binding, RunStats& stats);

}  // namespace datastage
