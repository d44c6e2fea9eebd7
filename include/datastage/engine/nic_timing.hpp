#pragma once

#include "datastage/engine/engine.hpp"

namespace datastage {

/// Collective over the world, once the data has moved. Measures PipelineStats::nic_rate, unless the run was
/// too short for that to matter or nobody will see the result.
///
/// In an all-gather all nodes wait alike for a slow NIC, so only messages between pairs of nodes show whose
/// it is. That takes three nodes or more.
void time_nics(Engine& engine, Exchange& exchange);

}  // namespace datastage
