#include "datastage/engine/exchange.hpp"

#include "datastage/schedule/schedule.hpp"

namespace datastage {

void Exchange::fit(const Share& share) {
  const std::uint64_t chunk_bytes = std::min(sizing.chunk_bytes, largest_useful_chunk(share, sizing.grid));
  sizing = with_chunks_of(chunk_bytes, pool_bytes(), sizing.grid);
  sizing.slots = std::min<std::size_t>(sizing.slots, share.blocks + 3 * sizing.grid.width() + 1);
}

}  // namespace datastage
