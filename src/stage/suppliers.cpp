#include "datastage/stage/suppliers.hpp"

#include <algorithm>

#include "datastage/sys/pack.hpp"

namespace datastage {
namespace {

constexpr std::size_t blocks_per_reduction = 1U << 15U;
/// A node forwards at least this much in a row, so that its reads stay long.
constexpr std::uint64_t least_forwarded_bytes = 2_MiB;

/// What a node says about one block. The lane keeps the least of each field.
struct BlockOffer {
  static constexpr std::uint64_t none = UINT64_MAX;

  std::uint64_t is_held = 0;
  /// If the node can forward the block: a random number in the high half, and the node in the low half.
  std::uint64_t priority = none;
  // The least of the digests and of their inverses show whether all digests are equal.
  std::uint64_t digest = none;
  std::uint64_t inverted_digest = none;
};

Supplier supplier_of(const BlockOffer& least) {
  const bool is_offered = least.priority != BlockOffer::none;
  const bool digests_differ = is_offered && least.digest != ~least.inverted_digest;
  if (digests_differ) return from_source;
  if (least.is_held == 1) return not_needed;
  return is_offered ? NodeId{static_cast<int>(least.priority & INT32_MAX)} : from_source;
}

/// `position` is the number of bytes of the share before the block.
BlockOffer offer_for(const BlockMap& blocks, std::uint64_t block, std::uint64_t position, int node) {
  if (blocks.is_lacking(block)) return {};
  const Digest digest = blocks.digest(block);
  if (digest == unknown_digest) return {.is_held = 1};
  const std::uint64_t random = digest_of(packed(position / least_forwarded_bytes, node)) >> 34U;
  return {.is_held = 1, .priority = random << 32U | node, .digest = digest, .inverted_digest = ~digest};
}

}  // namespace

std::vector<Supplier> choose_suppliers(Comm& lane_comm, const Share& share, const BlockMap& blocks) {
  const std::uint64_t lacking = blocks.count_lacking();
  if (lane_comm.all(lacking == share.blocks)) return {};
  if (lane_comm.all(lacking == 0) &&
      lane_comm.is_same_everywhere(digest_of(std::as_bytes(blocks.digests())))) {
    return std::vector<Supplier>(share.blocks, not_needed);
  }

  std::vector<Supplier> suppliers;
  std::vector<BlockOffer> offers;
  const auto settle_offers = [&] {
    const std::size_t words = std::span{offers}.size_bytes() / sizeof(std::uint64_t);
    lane_comm.reduce({reinterpret_cast<std::uint64_t*>(offers.data()), words}, Reduce::min);
    std::ranges::transform(offers, std::back_inserter(suppliers), supplier_of);
    offers.clear();
  };
  std::uint64_t position = 0;
  for (const Extent& extent : share.extents) {
    // The blocks of a small file have one position, and so one supplier.
    const std::uint64_t stride = share.entries[extent.entry].is_small() ? 0 : block_bytes;
    for (std::uint32_t nth = 0; nth < extent.blocks; ++nth) {
      offers.push_back(offer_for(blocks, extent.index + nth, position + nth * stride, lane_comm.rank()));
      if (offers.size() == blocks_per_reduction) settle_offers();
    }
    position += share.bytes_of(extent).size();
  }
  settle_offers();
  return suppliers;
}

}  // namespace datastage
