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
  bool is_forwarded = false;       ///< It comes from the reader's own copy, not from the source.
};

/// What one node reads for one round: extents, then a digest for each of their blocks.
struct Chunk {
  NodeId reader;
  std::vector<PlacedExtent> extents;
  std::uint64_t payload_bytes = 0;  ///< Of the files, without padding.
  std::uint32_t digests_offset = 0;
  std::uint32_t digest_count = 0;

  [[nodiscard]] std::size_t bytes() const { return digests_offset + digest_count * sizeof(Digest); }
};

/// At most one chunk for each column of the Grid.
using Round = std::vector<Chunk>;

}  // namespace datastage
