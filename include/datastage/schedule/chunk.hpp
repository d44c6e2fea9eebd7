#pragma once

#include <vector>

#include "datastage/model/ids.hpp"
#include "datastage/model/share.hpp"

namespace datastage {

/// An extent at its place in a chunk. Extents of large files start on a page and are padded to whole pages.
struct PlacedExtent : Extent {
  std::uint32_t offset = 0;
  std::uint32_t bytes = 0;
  std::uint32_t first_digest = 0;  ///< Among the chunk's digests.
};

/// What one node reads at a time: extents, then a digest for each of their blocks.
struct Chunk {
  std::vector<PlacedExtent> extents;
  std::uint64_t payload_bytes = 0;  ///< Of the files, without padding.
  std::uint32_t digests_offset = 0;
  std::uint32_t digest_count = 0;

  [[nodiscard]] std::size_t bytes() const { return digests_offset + digest_count * sizeof(Digest); }
};

/// Where a chunk starts in a ReadList, and about how long it is. Every node cuts the same chunk from that.
struct ChunkPlace {
  std::uint32_t queue = 0;
  std::uint32_t position = 0;      ///< Of an extent in the queue.
  std::uint32_t blocks_taken = 0;  ///< Of that extent, by earlier chunks.
  std::uint32_t target_bytes = 0;
};

}  // namespace datastage
