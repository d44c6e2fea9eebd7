#pragma once

#include "datastage/stage/cargo.hpp"
#include "datastage/stage/reader.hpp"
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
class ChunkIo final : public Cargo {
 public:
  ChunkIo(const Staging& staging, Volume& volume);

  /// Reads and hashes some of a chunk's pieces. A copy of this node's that fails its check is distrusted, and
  /// the source is read instead.
  void load(const Chunk& chunk, std::span<const Piece> pieces, std::span<std::byte> slot) override;
  /// Checks some of a chunk's pieces, and writes those that this node lacks.
  void store(const Chunk& chunk, std::span<const Piece> pieces, std::span<std::byte> slot) override;

 private:
  [[nodiscard]] bool load_from_copy(const Piece& piece, std::span<std::byte> buffer, TreeCursor& tree);
  void write(const Piece& piece, std::span<const std::byte> buffer);

  const Staging& staging_;
  Volume& volume_;
  SourceReader source_;
};

}  // namespace datastage
