#include "datastage/stage/block_map.hpp"

#include <algorithm>

#include "datastage/sys/bits.hpp"

namespace datastage {

BlockMap::BlockMap(const Share& share)
    : share_{share}, held_(share.blocks), digests_(share.blocks), has_arrived_(share.blocks) {
  for (const Extent& extent : share.extents)
    is_wanted_.resize(extent.index + extent.blocks, share.is_wanted(extent.entry));
}

std::uint64_t BlockMap::count_lacking() const {
  std::uint64_t count = 0;
  for (std::uint64_t block = 0; block < share_.blocks; ++block) count += is_lacking(block) ? 1 : 0;
  return count;
}

void BlockMap::set_held(const Extent& extent, Held where) {
  std::ranges::fill(std::span{held_}.subspan(extent.index, extent.blocks), where);
}

void BlockMap::learn_digest(std::uint64_t block, Digest digest) {
  if (digests_[block] != unknown_digest && digests_[block] != digest) held_[block] = Held::nowhere;
  digests_[block] = digest;
}

BlockDigest BlockMap::for_log(const Extent& extent, std::uint32_t nth) const {
  return {share_.entries[extent.entry].version, extent.first_block + nth, digests_[extent.index + nth]};
}

void BlockMap::note_arrival(const Extent& extent) {
  std::ranges::fill(std::span{has_arrived_}.subspan(extent.index, extent.blocks), 1);
}

std::uint64_t BlockMap::bytes_on_any_node(const Cluster& cluster,
                                          const std::function<bool(std::uint64_t)>& counts) const {
  Bits counted;
  for (std::uint64_t block = 0; block < share_.blocks; ++block) counted.push_back(counts(block));
  cluster.lane_comm->reduce(counted.words(), Reduce::bit_or);
  std::uint64_t bytes = 0;
  for (const Extent& extent : share_.extents) {
    for (std::uint32_t nth = 0; nth < extent.blocks; ++nth) {
      if (counted[extent.index + nth]) bytes += share_.bytes_of(extent.part(nth, 1)).size();
    }
  }
  return cluster.world.reduced(cluster.is_on_first_node() ? bytes : 0, Reduce::sum);
}

}  // namespace datastage
