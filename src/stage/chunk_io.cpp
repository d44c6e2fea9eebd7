#include "datastage/stage/chunk_io.hpp"

#include <fmt/core.h>

#include "datastage/sys/activity.hpp"

namespace datastage {
namespace {

std::span<Digest> digests_in(std::span<std::byte> slot, const Chunk& chunk, const Piece& piece) {
  return {reinterpret_cast<Digest*>(&slot[chunk.digests_offset]) + piece.first_digest, piece.span.blocks};
}

std::span<std::byte> buffer_in(std::span<std::byte> slot, const Share& share, const Piece& piece) {
  return slot.subspan(piece.offset, padded_size(share.entries[piece.span.entry], share.bytes_of(piece.span)));
}

}  // namespace

ChunkIo::ChunkIo(const Staging& staging, Volume& volume)
    : staging_{staging},
      volume_{volume},
      source_{staging.dataset, staging.options.read_bytes, staging.job.timeout()} {}

void ChunkIo::load(const Chunk& chunk, std::span<const Piece> pieces, std::span<std::byte> slot) {
  const Share& share = staging_.share();
  TreeCursor published = staging_.workspace.published();
  TreeCursor partial = staging_.partial.cursor();
  for (const Piece& piece : pieces) {
    staging_.job.threads().check_cancelled();
    const Span& span = piece.span;
    const Entry& entry = share.entries[span.entry];
    const auto buffer = buffer_in(slot, share, piece);
    const auto digests = digests_in(slot, chunk, piece);
    TreeCursor& tree = is_published(staging_.holdings.standings[span.entry]) ? published : partial;
    if (piece.forwarded && load_from_copy(piece, buffer, tree)) {
      std::ranges::copy(std::span{staging_.holdings.digests}.subspan(span.index, span.blocks),
                        digests.begin());
      volume_.forwarded += piece.bytes;
    } else {
      for_each_block(source_.read(entry, share.bytes_of(span), buffer),
                     [&](std::size_t block, auto content) { digests[block] = digest_of(content); });
      volume_.from_source += piece.bytes;
    }
    for (std::uint32_t block = 0; block < span.blocks; ++block) {
      digests[block] ^= block_key(entry, span.first_block + block);
    }
  }
}

bool ChunkIo::load_from_copy(const Piece& piece, std::span<std::byte> buffer, TreeCursor& tree) {
  const Span& span = piece.span;
  const Entry& entry = staging_.share().entries[span.entry];
  Holdings& holdings = staging_.holdings;
  bool intact = false;
  try {
    const Activity activity{"read the copy of", entry.path()};
    const File copy = tree.open(entry.path(), O_RDONLY | (entry.is_small() ? 0 : O_DIRECT));
    const auto content = read_copy(copy, staging_.share().bytes_of(span), buffer);
    std::ranges::fill(buffer.subspan(content.size()), std::byte{});
    intact = content.size() == piece.bytes;
    for_each_block(content, [&](std::size_t block, auto bytes) {
      intact = intact && digest_of(bytes) == holdings.digests[span.index + block];
    });
  } catch (const Error&) {
    intact = false;
  }
  if (intact) return true;
  if (is_published(holdings.standings[span.entry])) holdings.distrust(span.entry);
  std::ranges::fill(std::span{holdings.held}.subspan(span.index, span.blocks), 0);
  return false;
}

void ChunkIo::store(const Chunk& chunk, std::span<const Piece> pieces, std::span<std::byte> slot) {
  const Share& share = staging_.share();
  const Cluster& cluster = staging_.job.cluster();
  Holdings& holdings = staging_.holdings;
  std::vector<BlockDigest> written;
  for (const Piece& piece : pieces) {
    staging_.job.threads().check_cancelled();
    const Span& span = piece.span;
    const Entry& entry = share.entries[span.entry];
    const auto buffer = buffer_in(slot, share, piece);
    const std::size_t written_before = written.size();
    bool lacking = false;
    bool differs = false;
    for_each_block(buffer.first(piece.bytes), [&](std::size_t block, auto content) {
      const std::uint64_t key = block_key(entry, span.first_block + block);
      const Digest digest = digests_in(slot, chunk, piece)[block] ^ key;
      if (cluster.nodes() > 1 && digest_of(content) != digest) {
        throw Error{Exit::transport, fmt::format("{} was damaged in transit from {}, in the block at byte {}",
                                                 quote(staging_.workspace.target().shown_path(entry.path())),
                                                 escaped(cluster.hosts[chunk.reader]),
                                                 (span.first_block + block) * block_bytes)};
      }
      const Digest before = std::exchange(holdings.digests[span.index + block], digest);
      differs |= before != unknown_digest && before != digest;
      lacking |= std::exchange(holdings.held[span.index + block], 1) == 0;
      written.push_back({key, digest});
    });

    const bool published = is_published(holdings.standings[span.entry]);
    if (published && differs) holdings.distrust(span.entry);
    published || !(lacking || differs) ? written.resize(written_before) : write(piece, buffer);
  }
  staging_.journal.append(written);
}

void ChunkIo::write(const Piece& piece, std::span<const std::byte> buffer) {
  const Entry& entry = staging_.share().entries[piece.span.entry];
  const bool blank = staging_.holdings.standings[piece.span.entry] == Standing::started;
  if (blank && PartialTree::is_written_whole(entry)) {
    staging_.partial.write_whole(entry, buffer);
    if (staging_.job.cluster().leads()) staging_.partial.sync_if_due();
  } else {
    staging_.partial.write_part(entry, buffer, piece.span.first_block * block_bytes, blank);
  }
  volume_.written += piece.bytes;
}

}  // namespace datastage
