#pragma once

#include "datastage/engine/source_io.hpp"
#include "datastage/sink/partial_tree.hpp"
#include "datastage/stage/store.hpp"

namespace datastage {

/// Moves extents between a Store and the slots that hold their chunks.
class FileIo final : public SourceIo {
 public:
  FileIo(Job& job, SourceReader& source, Store& store, PartialTree& partial, ByteCounts& counts)
      : SourceIo{job, source, store.share(), store.workspace().target(), counts},
        store_{store},
        partial_{partial} {}

  /// A copy that fails its check no longer counts as held.
  bool forward(const Chunk& chunk, Extents extents, std::span<std::byte> slot) override;
  /// Checks the extents, and writes the blocks in which this node's copy differs.
  void write(const Chunk& chunk, Extents extents, std::span<std::byte> slot, NodeId reader) override;

  /// After a pass. Completes the files that differed in some blocks with the others from their old copies.
  /// A block that fails its check no longer counts as held, and takes another pass.
  void fill_from_old_copies();

 private:
  /// Reads held blocks from this node's trees. Returns whether they have their known digests.
  [[nodiscard]] bool read_held(const Extent& extent, std::span<std::byte> buffer,
                               TreeCursor& published) const;
  void compare_with_old_copy(const Extent& extent, TreeCursor& published);
  void write_blocks(const Extent& extent, std::span<const std::byte> buffer);
  void copy_from_old_copy(const Extent& extent, TreeCursor& published);

  Store& store_;
  PartialTree& partial_;
  /// Old copies are trusted in the first pass only, so that a failing disk cannot cause endless passes.
  bool is_first_pass_ = true;
};

}  // namespace datastage
