#pragma once

#include <span>

#include "datastage/schedule/chunk.hpp"

namespace datastage {

/// Where the bytes of a ReadList come from and go to. Threads share it, each with some of a chunk's extents
/// and the chunk's `slot`.
class ChunkIo {
 public:
  using Extents = std::span<const PlacedExtent>;

  virtual ~ChunkIo() = default;

  /// Reads from the source. Nobody waits for a read that hangs, so this must use nothing that the rest of the
  /// run changes.
  virtual void read(const Chunk& chunk, Extents extents, std::span<std::byte> slot) = 0;
  /// Reads from this node's own copy. Returns false if that turns out to be damaged.
  [[nodiscard]] virtual bool forward(const Chunk& /*chunk*/, Extents /*extents*/,
                                     std::span<std::byte> /*slot*/) {
    return false;
  }
  /// On each node that needs the chunk, once it is there.
  virtual void write(const Chunk& chunk, Extents extents, std::span<std::byte> slot, NodeId reader) = 0;
};

}  // namespace datastage
