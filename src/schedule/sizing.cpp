#include "datastage/schedule/sizing.hpp"

#include <bit>

#include "datastage/model/share.hpp"

namespace datastage {
namespace {

/// The kernel must clear the pages of several rounds, which should cost little beside moving the bytes.
constexpr std::uint64_t fewest_rounds = 32;

bool leaves_room_to_read_ahead(const Sizing& sizing) {
  const std::size_t width = sizing.grid.width();
  return sizing.slots >= 3 * width + std::max<std::size_t>(width / 2, 2);
}

}  // namespace

std::uint64_t largest_useful_chunk(std::uint64_t total_bytes, const Grid& grid) {
  if (grid.teams() > 1) return most_read_bytes;
  return std::max(small_file_bytes, total_bytes / (fewest_rounds * grid.width() * block_bytes) * block_bytes);
}

Sizing with_chunks_of(std::uint64_t chunk_bytes, std::uint64_t memory_bytes, Grid grid) {
  // Each extent may end in a short block.
  const std::uint64_t digests = most_extents_per_chunk + chunk_bytes / block_bytes;
  const std::uint64_t slot_bytes = chunk_bytes + round_up(digests * sizeof(Digest), page_bytes);
  return {grid, chunk_bytes, slot_bytes, std::min(memory_bytes, most_pool_bytes) / slot_bytes};
}

Sizing size_buffers(std::uint64_t memory_bytes, std::uint64_t read_bytes, int nodes) {
  Sizing sizing = with_chunks_of(round_up(read_bytes, block_bytes), memory_bytes, Grid{nodes});
  while (!leaves_room_to_read_ahead(sizing) && sizing.chunk_bytes > block_bytes) {
    sizing = with_chunks_of(std::bit_floor(sizing.chunk_bytes - 1), memory_bytes, sizing.grid);
  }
  while (!leaves_room_to_read_ahead(sizing) && sizing.grid.width() > 1) {
    sizing.grid = Grid{nodes, sizing.grid.width() - 1};
  }
  return sizing;
}

}  // namespace datastage
