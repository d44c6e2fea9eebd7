#pragma once

#include <string>
#include <vector>

namespace datastage {

/// By local rank, then by device. Lower is better.
using MatchCosts = std::vector<std::vector<int>>;
/// By local rank: the indexes of its devices.
using Matching = std::vector<std::vector<std::size_t>>;

/// Pairs ranks with devices, the cheapest pairs first, until none of either is left out. Each member of the
/// larger side is in one pair, and those of the smaller side differ by one pair at most. `cards` names each
/// device's card, and ties go to the card that other ranks use least.
[[nodiscard]] Matching match_devices(const MatchCosts& costs, const std::vector<std::string>& cards);

}  // namespace datastage
