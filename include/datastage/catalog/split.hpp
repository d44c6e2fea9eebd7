#pragma once

#include <vector>

#include "datastage/job/job.hpp"
#include "datastage/model/manifest.hpp"
#include "datastage/rules/deal.hpp"
#include "datastage/walk/dataset.hpp"

namespace datastage {

/// Stands for the seat of a directory or a common file.
constexpr int every_seat = -1;

/// Collective over the world. The seat that gets each of a lane's own entries, in a group of `seats` nodes.
/// Each node works that out alone, so nodes may pass different numbers. Fails the job if a seat would stay
/// empty.
[[nodiscard]] std::vector<int> deal_entries(Job& job, const SplitOptions& options, const Dataset& dataset,
                                            const Manifest& entries, int seats);

}  // namespace datastage
