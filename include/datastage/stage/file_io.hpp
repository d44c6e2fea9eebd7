#pragma once

#include "datastage/engine/chunk_io.hpp"
#include "datastage/engine/run_stats.hpp"
#include "datastage/engine/source_reader.hpp"
#include "datastage/job/job.hpp"
#include "datastage/sink/partial_tree.hpp"
#include "datastage/stage/store.hpp"

namespace datastage {

/// Moves extents between files and the slots that hold their chunks.
///
/// A digest travels XORed with its block's key, so that bytes which are intact but stale or in the wrong
/// place fail the check as well.
class FileIo final : public ChunkIo {
 public:
  FileIo(Job& job, SourceReader& source, Store& store, PartialTree& partial, ByteCounts& counts)
      : job_{job}, source_{source}, store_{store}, partial_{partial}, counts_{counts} {}

  /// Reads and hashes. A copy of this node's that fails its check no longer counts as held, and the source is
  /// read instead.
  void read(const Chunk& chunk, std::span<const PlacedExtent> extents, std::span<std::byte> slot) override;
  /// Checks the extents, and writes the blocks in which this node's copy differs.
  void write(const Chunk& chunk, std::span<const PlacedExtent> extents, std::span<std::byte> slot) override;

  /// After a pass. Completes the files that differed in some blocks with the others from their old copies.
  /// A block that fails its check no longer counts as held, and takes another pass.
  void fill_from_old_copies();

 private:
  /// Reads held blocks from this node's trees. Returns whether they have their known digests.
  [[nodiscard]] bool read_held(const Extent& extent, std::span<std::byte> buffer,
                               TreeCursor& published) const;
  void check_arrival(const Chunk& chunk, const PlacedExtent& extent, std::span<std::byte> slot);
  void compare_with_old_copy(const Extent& extent, TreeCursor& published);
  void write_blocks(const Extent& extent, std::span<const std::byte> buffer);
  void copy_from_old_copy(const Extent& extent, TreeCursor& published);

  Job& job_;
  SourceReader& source_;
  Store& store_;
  PartialTree& partial_;
  ByteCounts& counts_;
  /// Old copies are trusted in the first pass only, so that a failing disk cannot cause endless passes.
  bool is_first_pass_ = true;
};

}  // namespace datastage
