#pragma once

#include "datastage/engine/chunk_io.hpp"
#include "datastage/engine/source_reader.hpp"
#include "datastage/sink/partial_tree.hpp"
#include "datastage/stage/staging.hpp"

namespace datastage {

/// The bytes that one rank has read and written.
struct Volume {
  std::atomic<std::uint64_t> from_source{0};
  std::atomic<std::uint64_t> forwarded{0};
  std::atomic<std::uint64_t> written{0};
};

/// Moves pieces between files and the slots that hold their chunks.
///
/// A digest travels XORed with its block's key, so that bytes which are intact but stale or in the wrong
/// place fail the check as well.
class FileIo final : public ChunkIo {
 public:
  FileIo(const Staging& staging, PartialTree& partial, Volume& volume);

  /// Reads and hashes some of a chunk's pieces. A copy of this node's that fails its check no longer counts
  /// as held, and the source is read instead.
  void load(const Chunk& chunk, std::span<const PlacedExtent> pieces, std::span<std::byte> slot) override;
  /// Checks some of a chunk's pieces, and writes the blocks in which this node's copy differs.
  void store(const Chunk& chunk, std::span<const PlacedExtent> pieces, std::span<std::byte> slot) override;

  /// After a pass. Throws Error if a source file has changed, though that did not show when it was read.
  void confirm_reads() { source_.check_lagging_times(staging_.job.threads()); }
  /// After a pass. Completes the files that differed in some blocks with the others from their old copies.
  /// A block that fails its check no longer counts as held, and takes another pass.
  void fill_from_old_copies();

 private:
  /// Reads held blocks from this node's trees. Returns whether they have their known digests.
  [[nodiscard]] bool read_held(const Extent& extent, std::span<std::byte> buffer,
                               TreeCursor& published) const;
  void check_arrival(const Chunk& chunk, const PlacedExtent& piece, std::span<std::byte> slot);
  void write(const Extent& extent, std::span<const std::byte> buffer);

  const Staging& staging_;
  PartialTree& partial_;
  bool trusts_old_copies_ =
      true;  ///< Only in the first pass, so that a failing disk cannot cause endless ones.
  Volume& volume_;
  SourceReader source_;
};

}  // namespace datastage
