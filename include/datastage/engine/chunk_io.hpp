#pragma once

#include <span>

#include "datastage/schedule/chunk.hpp"

namespace datastage {

/// Where the bytes of a Pipeline come from and go to. Threads share it, each with some of a chunk's extents
/// and the chunk's `slot`.
class ChunkIo {
 public:
  virtual ~ChunkIo() = default;

  /// On the chunk's reader, before its round.
  virtual void read(const Chunk& chunk, std::span<const PlacedExtent> extents, std::span<std::byte> slot) = 0;
  /// On every node, after its round. On the reader it may come before or during the round.
  virtual void write(const Chunk& chunk, std::span<const PlacedExtent> extents,
                     std::span<std::byte> slot) = 0;
};

}  // namespace datastage
