#include "datastage/rules/deal.hpp"

#include <algorithm>
#include <numeric>
#include <optional>
#include <tuple>

#include "datastage/sys/assert.hpp"
#include "datastage/sys/pack.hpp"

namespace datastage {
namespace {

/// Evening out ends once the bytes of the seats differ by less than this part, or once it has looked at this
/// many bundles beyond a few for each.
constexpr std::uint64_t parts_of_equal_bytes = 10'000;
constexpr std::uint64_t least_effort = 1U << 22U;

struct Card {
  std::uint32_t members = 0;
  std::uint64_t bytes = 0;
  Digest luck = 0;
  std::uint32_t bundle = 0;

  auto operator<=>(const Card&) const = default;
};

struct Hand {
  void add(const Card& card) {
    cards.insert(std::ranges::upper_bound(cards, card), card);
    bytes += card.bytes;
  }
  void remove(const Card& card) {
    cards.erase(std::ranges::lower_bound(cards, card));
    bytes -= card.bytes;
  }

  std::vector<Card> cards;  ///< Sorted.
  std::uint64_t bytes = 0;
};

/// Deals one card to each seat at a time, in a new random order each time. Neighbours in `cards` are alike,
/// so the hands come out nearly equal whatever those orders are.
std::vector<Hand> deal_in_turns(std::span<const Card> cards, int seats, std::uint64_t seed) {
  std::vector<Hand> hands(seats);
  std::vector<int> order(seats);
  std::iota(order.begin(), order.end(), 0);
  // The short turn comes first, and has the smallest cards.
  const std::size_t gaps = (seats - cards.size() % seats) % seats;
  for (std::size_t at = 0; at < cards.size(); ++at) {
    const std::size_t place = (at + gaps) % seats;
    // std::shuffle() differs between libraries, and a deal must not.
    std::swap(order[place], order[place + digest_of(packed(at), seed) % (seats - place)]);
    hands[order[place]].add(cards[at]);
  }
  return hands;
}

/// Makes the exchange that brings two hands closest together. Returns false if none helps.
bool even_out(Hand& heavy, Hand& light) {
  const std::uint64_t gap = heavy.bytes - std::min(heavy.bytes, light.bytes);
  std::uint64_t least_gap = gap;
  Card given;
  std::optional<Card> taken;
  const auto consider = [&](const Card& card, const std::optional<Card>& other) {
    if (other && (other->members != card.members || other->bytes >= card.bytes)) return;
    const std::uint64_t change = 2 * (card.bytes - (other ? other->bytes : 0));
    const std::uint64_t new_gap = std::max(gap, change) - std::min(gap, change);
    if (new_gap < least_gap) std::tie(least_gap, given, taken) = std::tuple{new_gap, card, other};
  };
  const std::uint32_t fewest_members = light.cards.empty() ? UINT32_MAX : light.cards.front().members;
  for (const Card& card : heavy.cards) {
    if (heavy.cards.size() > light.cards.size() && card.members <= fewest_members)
      consider(card, std::nullopt);
    const Card ideal{card.members, card.bytes - std::min(card.bytes, gap / 2)};
    const auto above = std::ranges::lower_bound(light.cards, ideal);
    if (above != light.cards.end()) consider(card, *above);
    if (above != light.cards.begin()) consider(card, *std::prev(above));
  }
  if (least_gap == gap) return false;
  heavy.remove(given);
  light.add(given);
  if (!taken) return true;
  light.remove(*taken);
  heavy.add(*taken);
  return true;
}

/// Works on the pairs of hands that differ most, until no exchange helps any pair or the effort is spent.
void even_out_all(std::vector<Hand>& hands, std::uint64_t most_effort) {
  std::vector<Hand*> ranking;
  for (Hand& hand : hands) ranking.push_back(&hand);
  std::uint64_t effort = 0;
  const auto improve = [&](Hand& heavy, Hand& light) {
    const bool are_equal = heavy.bytes <= light.bytes + light.bytes / parts_of_equal_bytes;
    effort += are_equal ? 1 : 1 + heavy.cards.size();
    return effort < most_effort && !are_equal && even_out(heavy, light);
  };
  for (bool has_improved = true; has_improved;) {
    has_improved = false;
    std::ranges::stable_sort(ranking, {}, &Hand::bytes);
    const std::size_t last = ranking.size() - 1;
    for (std::size_t at = 0; at < last - at; ++at) has_improved |= improve(*ranking[last - at], *ranking[at]);
    // Where a hand cannot be helped by its opposite, another may do.
    for (std::size_t at = 1; at < last; ++at) {
      has_improved |= improve(*ranking[last], *ranking[at]);
      has_improved |= improve(*ranking[last - at], *ranking[0]);
    }
  }
}

}  // namespace

Seat seat_of(int node, int nodes, int copies) {
  ensure(node >= 0 && node < nodes && copies > 0, "the node is one of the job's");
  const int groups = std::min(copies, nodes);
  const int smaller = nodes / groups;
  const int in_larger_groups = nodes % groups * (smaller + 1);
  if (node < in_larger_groups) return {node % (smaller + 1), smaller + 1};
  return {(node - in_larger_groups) % smaller, smaller};
}

std::vector<int> deal_bundles(std::span<const Bundle> bundles, int seats, std::uint64_t seed) {
  std::vector<Card> cards;
  for (std::uint32_t index = 0; index < bundles.size(); ++index) {
    const Bundle& bundle = bundles[index];
    cards.push_back({bundle.members, bundle.bytes, digest_of(packed(bundle.name), seed), index});
  }
  std::ranges::sort(cards);
  std::vector<Hand> hands = deal_in_turns(cards, seats, seed);
  even_out_all(hands, least_effort + 4 * cards.size());
  std::vector<int> seat_of_bundle(bundles.size());
  for (int seat = 0; seat < seats; ++seat) {
    for (const Card& card : hands[seat].cards) seat_of_bundle[card.bundle] = seat;
  }
  return seat_of_bundle;
}

}  // namespace datastage
