#pragma once

#include "datastage/engine/chunk_io.hpp"
#include "datastage/engine/run_stats.hpp"
#include "datastage/engine/source_reader.hpp"
#include "datastage/job/job.hpp"
#include "datastage/sink/target.hpp"

namespace datastage {

/// The part of a ChunkIo for files that reads the source and checks what arrives.
///
/// A digest travels XORed with its block's key, so that bytes which are intact but stale or in the wrong
/// place fail the check as well.
class SourceIo : public ChunkIo {
 public:
  /// The arguments must outlive any read that hangs.
  SourceIo(Job& job, SourceReader& source, const Share& share, const Target& target, ByteCounts& counts)
      : job_{job}, share_{share}, counts_{counts}, source_{source}, target_{target} {}

  void read(const Chunk& chunk, Extents extents, std::span<std::byte> slot) final;

 protected:
  /// The bytes for `part`, of a buffer that starts with the first block of `whole`.
  [[nodiscard]] std::span<std::byte> buffer_for(const Extent& part, const Extent& whole,
                                                std::span<std::byte> buffer) const;
  /// Puts the digest of an extent's nth block into the slot.
  void set_digest(const Chunk& chunk, const PlacedExtent& extent, std::span<std::byte> slot, std::size_t nth,
                  Digest digest) const;
  /// Calls `visit(nth, digest)` for each block of an extent that has arrived. Throws Error if one is damaged.
  void check_arrival(const Chunk& chunk, const PlacedExtent& extent, std::span<std::byte> slot, NodeId reader,
                     const std::function<void(std::size_t, Digest)>& visit) const;

  Job& job_;
  const Share& share_;
  ByteCounts& counts_;

 private:
  [[nodiscard]] Digest block_key(const Extent& extent, std::size_t nth) const;

  SourceReader& source_;
  const Target& target_;
};

}  // namespace datastage
