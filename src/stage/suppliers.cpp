#include "datastage/stage/suppliers.hpp"

#include <array>

#include "datastage/sys/pack.hpp"

namespace datastage {
namespace {

constexpr std::uint64_t no_bid = INT64_MAX;
constexpr std::size_t blocks_per_ballot = 1U << 16U;
/// A node forwards at least this much in a row, so that its reads stay long.
constexpr std::uint64_t lot_bytes = 2_MiB;

/// What the nodes say about one block. The lane keeps the least of each field.
struct Bid {
  std::uint64_t held;
  std::uint64_t ticket;  ///< A random number above the node's own, if the node can forward the block.
  std::uint64_t digest;
  std::uint64_t inverted_digest;
};

Supplier winner(const Bid& least) {
  const bool vouched_for = least.ticket != no_bid;
  const bool disputed = vouched_for && least.digest != no_bid - least.inverted_digest;
  if (least.held == 1 && !disputed) return not_needed;
  return vouched_for && !disputed ? static_cast<Supplier>(least.ticket & INT32_MAX) : from_source;
}

/// Collective over `lane`. The answer for all blocks, if all nodes hold nothing, or all hold the same.
std::optional<Supplier> common_supplier(Comm& lane, const Holdings& holdings) {
  const std::uint64_t held = holdings.held.size() - std::ranges::count(holdings.held, Held::nowhere);
  const std::uint64_t summary = digest_of(std::as_bytes(std::span{holdings.digests})) >> 1U;
  std::array most{held, holdings.held.size() - held, summary, no_bid - summary};
  lane.reduce(most, Reduce::max);
  const auto [holding, lacking, highest, inverted_lowest] = most;
  if (holding == 0) return from_source;
  return lacking == 0 && highest == no_bid - inverted_lowest ? std::optional{not_needed} : std::nullopt;
}

}  // namespace

std::vector<Supplier> choose_suppliers(Comm& lane, const Share& share, const Holdings& holdings) {
  std::vector<Supplier> suppliers;
  if (const auto common = common_supplier(lane, holdings)) {
    if (*common != from_source) suppliers.assign(share.blocks, *common);
    return suppliers;
  }

  std::vector<Bid> bids;
  const auto vote = [&] {
    lane.reduce({&bids.data()->held, bids.size() * sizeof(Bid) / sizeof(std::uint64_t)}, Reduce::min);
    std::ranges::transform(std::exchange(bids, {}), std::back_inserter(suppliers), winner);
  };
  std::uint64_t position = 0;
  for (const Extent& extent : share.extents) {
    const bool small = share.entries[extent.entry].is_small();
    for (std::uint32_t block = 0; block < extent.blocks; ++block) {
      Bid& bid = bids.emplace_back(
          Bid{holdings.held[extent.index + block] != Held::nowhere, no_bid, no_bid, no_bid});
      if (const Digest digest = holdings.digests[extent.index + block];
          bid.held == 1 && digest != unknown_digest) {
        const std::uint64_t lot = (position + (small ? 0 : block * block_bytes)) / lot_bytes;
        const std::uint64_t draw = digest_of(packed(lot, lane.rank())) >> 34U;
        bid = {1, draw << 32U | lane.rank(), digest >> 1U, no_bid - (digest >> 1U)};
      }
      if (bids.size() == blocks_per_ballot) vote();
    }
    position += share.bytes_of(extent).size();
  }
  if (!bids.empty()) vote();
  return suppliers;
}

}  // namespace datastage
