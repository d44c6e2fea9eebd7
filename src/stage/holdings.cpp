#include "datastage/stage/holdings.hpp"

#include "datastage/sys/bits.hpp"

namespace datastage {

Holdings::Holdings(const Share& share)
    : found(share.entries.owned()),
      held(share.blocks),
      digests(share.blocks),
      arrived(share.blocks),
      share_{share},
      facts_(share.entries.size()) {}

void Holdings::reconcile(Comm& node_comm) {
  std::vector<std::uint64_t> shared;
  shared.reserve(share_.striped.size());
  for (const std::uint32_t entry : share_.striped) shared.push_back(facts_[entry]);
  node_comm.reduce(shared, Reduce::bit_or);
  for (std::size_t at = 0; at < shared.size(); ++at) {
    facts_[share_.striped[at]] = static_cast<std::uint8_t>(shared[at]);
  }
  for (std::uint32_t index = 0; index < share_.entries.owned(); ++index) {
    if (is(share_.entries.first_name(index), Fact::rebuilt)) mark(index, Fact::rebuilt);
  }
}

std::uint64_t Holdings::bytes_anywhere(const Cluster& cluster,
                                       const std::function<bool(std::uint64_t)>& counts) const {
  Bits counted;
  for (std::uint64_t index = 0; index < share_.blocks; ++index) counted.push_back(counts(index));
  cluster.lane_comm->reduce(counted.words(), Reduce::bit_or);
  std::uint64_t bytes = 0;
  for (const Extent& extent : share_.extents) {
    for (std::uint32_t block = 0; block < extent.blocks; ++block) {
      if (counted[extent.index + block]) bytes += share_.bytes_of(extent.slice(block, 1)).size();
    }
  }
  return cluster.world.reduced(cluster.node == 0 ? bytes : 0, Reduce::sum);
}

}  // namespace datastage
