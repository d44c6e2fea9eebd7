#pragma once

#include <cstdint>

#include "datastage/schedule/grid.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {

constexpr std::uint64_t least_memory_bytes = 2_MiB;
/// MPI addresses the pool with an int, in units of 8 bytes.
constexpr std::uint64_t most_pool_bytes = 16_GiB - 8;
constexpr std::uint64_t most_read_bytes = 1_GiB;
constexpr std::size_t most_extents_per_chunk = 4096;

/// How a rank's buffer memory is cut up. A slot holds one chunk and its digests.
struct Sizing {
  Grid grid;
  std::uint64_t chunk_bytes = 0;
  std::uint64_t slot_bytes = 0;
  std::size_t slots = 0;

  /// The slots that may hold this rank's own chunks ahead of their rounds. The rest hold three rounds:
  /// two in transit, one being written.
  [[nodiscard]] std::size_t read_ahead_slots() const { return slots - 3 * grid.width(); }
};

/// The largest chunk that is worth having for a lane that moves `total_bytes`, however much room there is.
[[nodiscard]] std::uint64_t largest_useful_chunk(std::uint64_t total_bytes, const Grid& grid);

/// As many slots as fit. `chunk_bytes` is a whole number of blocks.
[[nodiscard]] Sizing with_chunks_of(std::uint64_t chunk_bytes, std::uint64_t memory_bytes, Grid grid);

/// Chunks of `read_bytes` if `memory_bytes` allows, else smaller chunks, and at the last narrower teams.
[[nodiscard]] Sizing size_buffers(std::uint64_t memory_bytes, std::uint64_t read_bytes, int nodes);

}  // namespace datastage
