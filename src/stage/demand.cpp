#include "datastage/stage/demand.hpp"

#include <algorithm>
#include <map>

#include "datastage/sys/pack.hpp"

namespace datastage {
namespace {

constexpr std::size_t blocks_per_reduction = 1U << 15U;
/// A node forwards at least this much in a row, so that its reads stay long.
constexpr std::uint64_t least_forwarded_bytes = 2_MiB;
/// No more nodes than this forward to one that is cold, which needs a connection to each.
constexpr std::uint64_t most_forwarders = 256;
/// If at most one node in this many has a block already, sending it to all is quicker than picking out the
/// rest.
constexpr int nodes_per_needless_copy = 32;

/// The groups of receivers have no more members than this together.
constexpr std::uint64_t most_members = 1U << 22U;
/// The low bits of a node's tag are 1, so that those of a sum of tags count the nodes.
constexpr std::uint64_t count_mask = (1U << 16U) - 1;
/// Stands for the union of all groups beyond that limit.
constexpr std::uint32_t overflow_group = 1;

/// What a node says about a block that it can forward. The lane keeps the least of each field.
struct BlockOffer {
  static constexpr std::uint64_t none = UINT64_MAX;

  /// A random number in the high half, and the node in the low half.
  std::uint64_t priority = none;
  // The least of the digests and of their inverses show whether all digests are equal.
  std::uint64_t digest = none;
  std::uint64_t inverted_digest = none;
};

/// One node's part in find_demand().
///
/// Each node has a random tag. The sum of the tags of the nodes that lack a block names that group of nodes,
/// in eight bytes however many they are. The members are worked out once for each group, at the end.
class DemandFinder {
 public:
  DemandFinder(Comm& lane_comm, const BlockMap& blocks) : lane_comm_{lane_comm}, blocks_{blocks} {}

  /// Collective. `position` is the number of bytes of the share before the block.
  void add(std::uint64_t block, std::uint64_t position) {
    const bool is_lacking = blocks_.is_lacking(block);
    lack_tags_.push_back(is_lacking ? (digest_of(packed(lane_comm_.rank())) & ~count_mask) + 1 : 0);
    BlockOffer& offer = offers_.emplace_back();
    if (const Digest digest = blocks_.digest(block); blocks_.is_held(block) && digest != unknown_digest) {
      const std::uint64_t turn = position / least_forwarded_bytes % most_forwarders;
      const std::uint64_t random = digest_of(packed(turn, lane_comm_.rank())) >> 34U;
      offer = {.priority = random << 32U | lane_comm_.rank(), .digest = digest, .inverted_digest = ~digest};
    }
    if (offers_.size() == blocks_per_reduction) settle_blocks();
  }

  /// Collective.
  [[nodiscard]] Demand finish(Spread spread) {
    settle_blocks();
    find_members();
    demand_.is_read_by_receivers = spread == Spread::split;
    const int most_others = spread == Spread::to_all ? lane_comm_.size() / nodes_per_needless_copy : 0;
    for (Demand::OfBlock& block : demand_.blocks) {
      if (block.receivers == Demand::nobody || spread == Spread::from_one) continue;
      const int others = lane_comm_.size() - demand_.groups[block.receivers].size();
      if (others <= most_others) block.receivers = Demand::everyone;
    }
    return std::move(demand_);
  }

 private:
  void settle_blocks() {
    const std::size_t words = std::span{offers_}.size_bytes() / sizeof(std::uint64_t);
    lane_comm_.reduce({reinterpret_cast<std::uint64_t*>(offers_.data()), words}, Reduce::min);
    lane_comm_.reduce(lack_tags_, Reduce::sum);
    for (std::size_t at = 0; at < offers_.size(); ++at) {
      const bool is_lacking = blocks_.is_lacking(demand_.blocks.size());
      Demand::OfBlock& block = demand_.blocks.emplace_back();
      const BlockOffer& offer = offers_[at];
      const bool is_offered = offer.priority != BlockOffer::none;
      if (is_offered && offer.digest != ~offer.inverted_digest) continue;
      if (is_offered) block.forwarder = NodeId{static_cast<int>(offer.priority & INT32_MAX)};
      block.receivers = lack_tags_[at] == 0 ? Demand::nobody : group_named(lack_tags_[at]);
      if (is_lacking) is_member_.at(block.receivers) = true;
    }
    offers_.clear();
    lack_tags_.clear();
  }

  std::uint32_t group_named(std::uint64_t tags) {
    if (const auto known = group_of_tags_.find(tags); known != group_of_tags_.end()) return known->second;
    if (members_ > most_members) return overflow_group;
    members_ += tags & count_mask;
    is_member_.push_back(false);
    return group_of_tags_[tags] = static_cast<std::uint32_t>(is_member_.size() - 1);
  }

  void find_members() {
    std::string own_groups;
    for (std::uint32_t group = overflow_group; group < is_member_.size(); ++group) {
      if (is_member_[group]) pack(own_groups, group);
    }
    demand_.groups.resize(is_member_.size());
    NodeId node;
    for (const std::string& groups : lane_comm_.all_gather(own_groups)) {
      for (const std::uint32_t group : values_in<std::uint32_t>(groups))
        demand_.groups.at(group).nodes.push_back(node);
      ++node;
    }
  }

  Comm& lane_comm_;
  const BlockMap& blocks_;
  std::vector<BlockOffer> offers_;
  std::vector<std::uint64_t> lack_tags_;
  std::map<std::uint64_t, std::uint32_t> group_of_tags_;
  std::uint64_t members_ = 0;
  std::vector<bool> is_member_{true, false};  ///< By group.
  Demand demand_;
};

}  // namespace

Demand find_demand(Comm& lane_comm, const Share& share, const BlockMap& blocks, Spread spread) {
  const std::uint64_t lacking = blocks.count_lacking();
  if (spread != Spread::from_one && lane_comm.all(lacking == share.blocks)) return {};
  if (lane_comm.all(lacking == 0) &&
      lane_comm.is_same_everywhere(digest_of(std::as_bytes(blocks.digests())))) {
    return {.blocks = std::vector(share.blocks, Demand::OfBlock{.receivers = Demand::nobody})};
  }
  DemandFinder finder{lane_comm, blocks};
  std::uint64_t position = 0;
  for (const Extent& extent : share.extents) {
    // The blocks of a small file have one position, and so one forwarder.
    const std::uint64_t stride = share.entries[extent.entry].is_small() ? 0 : block_bytes;
    for (std::uint32_t nth = 0; nth < extent.blocks; ++nth)
      finder.add(extent.index + nth, position + nth * stride);
    position += share.bytes_of(extent).size();
  }
  return finder.finish(spread);
}

}  // namespace datastage
