#include "datastage/stage/file_io.hpp"

#include <fmt/core.h>

#include "datastage/sys/mapping.hpp"

namespace datastage {
namespace {

/// Identifies a block of one version of one file.
Digest block_key(const Entry& entry, std::uint64_t block) {
  return digest_of(std::as_bytes(std::span{&block, 1}), entry.version.state);
}

std::span<Digest> digests_in(std::span<std::byte> slot, const Chunk& chunk, const PlacedExtent& piece) {
  return {reinterpret_cast<Digest*>(&slot[chunk.digests_offset]) + piece.first_digest, piece.extent.blocks};
}

/// The part for `run` of a buffer that starts with the first block of `whole`.
std::span<std::byte> part_for(const Share& share, const Extent& run, const Extent& whole,
                              std::span<std::byte> buffer) {
  return buffer.subspan((run.index - whole.index) * block_bytes,
                        padded_size(share.entries[run.entry], share.bytes_of(run)));
}

std::span<std::byte> buffer_in(std::span<std::byte> slot, const Share& share, const PlacedExtent& piece) {
  return part_for(share, piece.extent, piece.extent, slot.subspan(piece.offset));
}

void set_held(Holdings& holdings, const Extent& extent, Held held) {
  std::ranges::fill(std::span{holdings.held}.subspan(extent.index, extent.blocks), held);
}

}  // namespace

FileIo::FileIo(const Staging& staging, PartialTree& partial, Volume& volume)
    : staging_{staging},
      partial_{partial},
      volume_{volume},
      source_{staging.dataset, staging.options.read_bytes, staging.job.timeout(), staging.catalog.walk_end} {}

void FileIo::load(const Chunk& chunk, std::span<const PlacedExtent> pieces, std::span<std::byte> slot) {
  const Share& share = staging_.share();
  TreeCursor published = staging_.workspace.published();
  for (const PlacedExtent& piece : pieces) {
    staging_.job.threads().check_cancelled();
    const Extent& extent = piece.extent;
    const Entry& entry = share.entries[extent.entry];
    const auto buffer = buffer_in(slot, share, piece);
    const auto digests = digests_in(slot, chunk, piece);
    if (piece.forwarded && read_held(extent, buffer, published)) {
      std::ranges::copy(std::span{staging_.holdings.digests}.subspan(extent.index, extent.blocks),
                        digests.begin());
      volume_.forwarded += piece.bytes;
    } else {
      if (piece.forwarded) set_held(staging_.holdings, extent, Held::nowhere);
      for_each_block(source_.read(entry, share.bytes_of(extent), buffer),
                     [&](std::size_t block, auto content) { digests[block] = digest_of(content); });
      volume_.from_source += piece.bytes;
    }
    for (std::uint32_t block = 0; block < extent.blocks; ++block) {
      digests[block] ^= block_key(entry, extent.first_block + block);
    }
  }
}

bool FileIo::read_held(const Extent& extent, std::span<std::byte> buffer, TreeCursor& published) const try {
  const Share& share = staging_.share();
  const Holdings& holdings = staging_.holdings;
  const Entry& entry = share.entries[extent.entry];
  TreeCursor unpublished = partial_.cursor();
  std::uint32_t intact_blocks = 0;
  for (const Held held : {Held::published, Held::partial}) {
    const auto is_there = [&](std::uint64_t index) { return holdings.held[index] == held; };
    for_each_run(extent, is_there, [&](const Extent& run) {
      TreeCursor& tree = held == Held::published ? published : unpublished;
      const File copy = tree.open(entry.path(), O_RDONLY | (entry.is_small() ? 0 : O_DIRECT));
      const auto part = part_for(share, run, extent, buffer);
      const auto content = read_copy(copy, share.bytes_of(run), part);
      std::ranges::fill(part.subspan(content.size()), std::byte{});
      for_each_block(content, [&](std::size_t block, auto bytes) {
        if (digest_of(bytes) == holdings.digests[run.index + block]) ++intact_blocks;
      });
    });
  }
  return intact_blocks == extent.blocks;
} catch (const Error&) {
  return false;
}

/// Takes over the digests that came with a piece. What this node holds under another digest is wrong.
void FileIo::check_arrival(const Chunk& chunk, const PlacedExtent& piece, std::span<std::byte> slot) {
  const Cluster& cluster = staging_.job.cluster();
  Holdings& holdings = staging_.holdings;
  const Extent& extent = piece.extent;
  const Entry& entry = staging_.entries()[extent.entry];
  for_each_block(slot.subspan(piece.offset, piece.bytes), [&](std::size_t block, auto content) {
    const Digest digest =
        digests_in(slot, chunk, piece)[block] ^ block_key(entry, extent.first_block + block);
    if (cluster.nodes() > 1 && digest_of(content) != digest) {
      throw Error{Exit::transport,
                  fmt::format("{} was damaged in transit from {}, in the block at byte {}",
                              staging_.shown(entry.path()), escaped(cluster.hosts[chunk.reader]),
                              (extent.first_block + block) * block_bytes)};
    }
    const Digest before = std::exchange(holdings.digests[extent.index + block], digest);
    if (before != unknown_digest && before != digest) holdings.held[extent.index + block] = Held::nowhere;
  });
}

void FileIo::store(const Chunk& chunk, std::span<const PlacedExtent> pieces, std::span<std::byte> slot) {
  const Share& share = staging_.share();
  Holdings& holdings = staging_.holdings;
  TreeCursor published = staging_.workspace.published();
  std::vector<BlockDigest> stored;
  const auto is_lacking = [&](std::uint64_t index) { return holdings.held[index] == Held::nowhere; };
  const auto store_run = [&](const PlacedExtent& piece, const Extent& run) {
    if (trusts_old_copies_ && holdings.is(run.entry, Fact::comparable)) {
      try_hash_copy(published, share, run, [&](std::uint64_t index, Digest digest) {
        if (digest == holdings.digests[index]) holdings.held[index] = Held::published;
      });
    }
    for_each_run(run, is_lacking, [&](const Extent& differing) {
      write(differing, part_for(share, differing, piece.extent, slot.subspan(piece.offset)));
      std::ranges::fill(std::span{holdings.arrived}.subspan(differing.index, differing.blocks), 1);
    });
    for (std::uint32_t block = 0; block < run.blocks; ++block) {
      stored.push_back(
          {share.entries[run.entry].version, run.first_block + block, holdings.digests[run.index + block]});
    }
  };

  try {
    for (const PlacedExtent& piece : pieces) {
      check_arrival(chunk, piece, slot);
      for_each_run(piece.extent, is_lacking, [&](const Extent& run) { store_run(piece, run); });
    }
  } catch (...) {
    partial_.note_while_failing(stored);
    throw;
  }
  partial_.journal().append(stored);
}

void FileIo::write(const Extent& extent, std::span<const std::byte> buffer) {
  Holdings& holdings = staging_.holdings;
  const Entry& entry = staging_.entries()[extent.entry];
  const bool is_resumed = holdings.is(extent.entry, Fact::resumed);
  if (!is_resumed && PartialTree::is_written_whole(entry)) {
    const Status status = partial_.write_whole(entry, buffer);
    holdings.found.at(extent.entry).note_made(status);
    if (staging_.job.cluster().is_leader()) partial_.sync_if_due();
  } else {
    if (!is_resumed && holdings.is(extent.entry, Fact::comparable)) partial_.create_late(entry);
    partial_.write_part(entry, buffer, extent.first_block * block_bytes, !is_resumed && trusts_old_copies_);
  }
  holdings.mark(extent.entry, Fact::rebuilt);
  set_held(holdings, extent, Held::partial);
  volume_.written += staging_.share().bytes_of(extent).size();
}

void FileIo::fill_from_old_copies() {
  Holdings& holdings = staging_.holdings;
  const auto is_in_old_copy = [&](std::uint64_t index) { return holdings.held[index] == Held::published; };
  staging_.for_each_extent([&](const Extent& extent, TreeCursor& published) {
    if (!holdings.is(extent.entry, Fact::rebuilt)) return;
    for (std::uint32_t skip = 0; skip < extent.blocks; skip += blocks_per_local_read) {
      staging_.job.threads().check_cancelled();
      for_each_run(extent.slice(skip, std::min(blocks_per_local_read, extent.blocks - skip)), is_in_old_copy,
                   [&](const Extent& run) {
                     const auto buffer = thread_scratch(
                         padded_size(staging_.entries()[run.entry], staging_.share().bytes_of(run)));
                     if (read_held(run, buffer, published)) {
                       write(run, buffer);
                     } else {
                       set_held(holdings, run, Held::nowhere);
                     }
                   });
    }
  });
  trusts_old_copies_ = false;
}

}  // namespace datastage
