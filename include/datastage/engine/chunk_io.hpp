#pragma once

#include "datastage/schedule/schedule.hpp"

namespace datastage {

/// What a Pipeline carries. Threads share it, each with some of a chunk's pieces and the chunk's `slot`.
class ChunkIo {
 public:
  virtual ~ChunkIo() = default;

  /// On the chunk's reader, before its round.
  virtual void load(const Chunk& chunk, std::span<const PlacedExtent> pieces, std::span<std::byte> slot) = 0;
  /// On every node, after its round. On the reader it may come before or during the round.
  virtual void store(const Chunk& chunk, std::span<const PlacedExtent> pieces, std::span<std::byte> slot) = 0;
};

}  // namespace datastage
