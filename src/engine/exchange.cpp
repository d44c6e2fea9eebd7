#include "datastage/engine/exchange.hpp"

#include "datastage/model/entry.hpp"

namespace datastage {

void Exchange::fit(std::uint64_t blocks) {
  if (!pool.empty()) return;
  const std::uint64_t chunk_bytes =
      std::min(sizing.chunk_bytes, largest_useful_chunk(blocks * block_bytes, sizing.grid));
  sizing = with_chunks_of(chunk_bytes, pool_bytes(), sizing.grid);
  // A late read may hold a second slot for its chunk.
  sizing.slots = std::min<std::size_t>(sizing.slots, 2 * blocks + 3 * sizing.grid.width() + 1);
}

}  // namespace datastage
