#include "datastage/topology/matching.hpp"

#include <algorithm>
#include <compare>
#include <optional>

#include "datastage/sys/assert.hpp"

namespace datastage {
namespace {

/// What holds while one pair is chosen.
struct MatchLimits {
  std::size_t devices_per_rank = 1;
  std::size_t ranks_per_device = 1;
  bool spreads_over_cards = false;
};

/// The smaller side gets one pair each, then its even share, then the remainder.
MatchLimits limits_for_pair(std::size_t pair, std::size_t ranks, std::size_t devices) {
  const std::size_t fewer = std::min(ranks, devices);
  const std::size_t pairs = std::max(ranks, devices);
  const bool in_remainder = pair >= pairs - pairs % fewer;
  const std::size_t share = pairs / fewer + (in_remainder ? 1 : 0);
  // Up to the remainder, every device fills up whichever is taken first.
  if (ranks >= devices) return {.ranks_per_device = share, .spreads_over_cards = in_remainder};
  return {.devices_per_rank = pair < ranks ? 1 : share, .spreads_over_cards = true};
}

/// The lesser is the better.
struct MatchCandidate {
  int cost = 0;
  std::size_t card_load = 0;
  std::size_t rank = 0;
  std::size_t device = 0;

  auto operator<=>(const MatchCandidate&) const = default;
};

class Matcher {
 public:
  Matcher(const MatchCosts& costs, const std::vector<std::string>& cards)
      : costs_{costs}, cards_{cards}, matching_(costs.size()), ranks_on_device_(cards.size()) {}

  void add_cheapest_pair(const MatchLimits& limits) {
    std::optional<MatchCandidate> best;
    for (std::size_t rank = 0; rank < matching_.size(); ++rank) {
      if (matching_[rank].size() >= limits.devices_per_rank) continue;
      for (std::size_t device = 0; device < cards_.size(); ++device) {
        if (ranks_on_device_[device] >= limits.ranks_per_device) continue;
        MatchCandidate candidate{.cost = costs_[rank][device], .rank = rank, .device = device};
        if (best && candidate.cost > best->cost) continue;
        if (limits.spreads_over_cards) candidate.card_load = load_from_others(cards_[device], rank);
        if (!best || candidate < *best) best = candidate;
      }
    }
    ensure(best.has_value(), "a rank and a device have room for another pair");
    matching_[best->rank].push_back(best->device);
    ++ranks_on_device_[best->device];
  }

  [[nodiscard]] const Matching& matching() const { return matching_; }

 private:
  /// How many pairs the ranks other than `rank` have on this card.
  [[nodiscard]] std::size_t load_from_others(const std::string& card, std::size_t rank) const {
    std::size_t load = 0;
    for (std::size_t other = 0; other < matching_.size(); ++other) {
      if (other == rank) continue;
      for (const std::size_t device : matching_[other]) {
        if (cards_[device] == card) ++load;
      }
    }
    return load;
  }

  const MatchCosts& costs_;
  const std::vector<std::string>& cards_;
  Matching matching_;
  std::vector<std::size_t> ranks_on_device_;
};

}  // namespace

Matching match_devices(const MatchCosts& costs, const std::vector<std::string>& cards) {
  const std::size_t ranks = costs.size();
  const std::size_t devices = cards.size();
  if (ranks == 0 || devices == 0) return Matching(ranks);
  Matcher matcher{costs, cards};
  for (std::size_t pair = 0; pair < std::max(ranks, devices); ++pair) {
    matcher.add_cheapest_pair(limits_for_pair(pair, ranks, devices));
  }
  return matcher.matching();
}

}  // namespace datastage
