#include "datastage/stage/file_io.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>

#include "datastage/sink/compare_copy.hpp"
#include "datastage/sys/mapping.hpp"

namespace datastage {
namespace {

/// Identifies a block of one version of one file.
Digest block_key(const Entry& entry, std::uint64_t block) {
  return digest_of(std::as_bytes(std::span{&block, 1}), entry.version.state);
}

std::span<Digest> digests_in(std::span<std::byte> slot, const Chunk& chunk, const PlacedExtent& extent) {
  return {reinterpret_cast<Digest*>(&slot[chunk.digests_offset]) + extent.first_digest, extent.blocks};
}

/// The bytes for `part`, of a buffer that starts with the first block of `whole`.
std::span<std::byte> buffer_for(const Share& share, const Extent& part, const Extent& whole,
                                std::span<std::byte> buffer) {
  return buffer.subspan((part.index - whole.index) * block_bytes,
                        padded_size(share.entries[part.entry], share.bytes_of(part)));
}

}  // namespace

void FileIo::read(const Chunk& chunk, std::span<const PlacedExtent> extents, std::span<std::byte> slot) {
  const Share& share = store_.share();
  TreeCursor published = store_.workspace().published();
  for (const PlacedExtent& extent : extents) {
    job_.threads().check_cancelled();
    const Entry& entry = share.entries[extent.entry];
    const auto buffer = buffer_for(share, extent, extent, slot.subspan(extent.offset));
    const auto digests = digests_in(slot, chunk, extent);
    if (extent.is_forwarded && read_held(extent, buffer, published)) {
      std::ranges::copy(store_.blocks.digests().subspan(extent.index, extent.blocks), digests.begin());
      counts_.forwarded += extent.bytes;
    } else {
      if (extent.is_forwarded) store_.blocks.set_held(extent, Held::nowhere);
      const auto content = source_.read(entry, share.bytes_of(extent), buffer);
      for_each_block(content, [&](std::size_t nth, auto bytes) { digests[nth] = digest_of(bytes); });
      counts_.from_source += extent.bytes;
    }
    for (std::uint32_t nth = 0; nth < extent.blocks; ++nth)
      digests[nth] ^= block_key(entry, extent.first_block + nth);
  }
}

bool FileIo::read_held(const Extent& extent, std::span<std::byte> buffer, TreeCursor& published) const {
  const Share& share = store_.share();
  const Entry& entry = share.entries[extent.entry];
  std::uint32_t intact_blocks = 0;
  const auto read_from = [&](TreeCursor& tree, Held where) {
    const auto is_there = [&](std::uint64_t block) { return store_.blocks.held(block) == where; };
    for_each_subextent(extent, is_there, [&](const Extent& part) {
      const File copy = tree.open(entry.path(), O_RDONLY | (entry.is_small() ? 0 : O_DIRECT));
      const auto room = buffer_for(share, part, extent, buffer);
      const auto content = read_copy(copy, share.bytes_of(part), room);
      std::ranges::fill(room.subspan(content.size()), std::byte{});
      for_each_block(content, [&](std::size_t nth, auto bytes) {
        if (digest_of(bytes) == store_.blocks.digest(part.index + nth)) ++intact_blocks;
      });
    });
  };
  try {
    TreeCursor unpublished = partial_.cursor();
    read_from(published, Held::published);
    read_from(unpublished, Held::partial);
  } catch (const Error&) {
    return false;
  }
  return intact_blocks == extent.blocks;
}

void FileIo::check_arrival(const Chunk& chunk, const PlacedExtent& extent, std::span<std::byte> slot) {
  const Cluster& cluster = job_.cluster();
  const Entry& entry = store_.entries()[extent.entry];
  for_each_block(slot.subspan(extent.offset, extent.bytes), [&](std::size_t nth, auto bytes) {
    const Digest digest = digests_in(slot, chunk, extent)[nth] ^ block_key(entry, extent.first_block + nth);
    if (cluster.nodes() > 1 && digest_of(bytes) != digest) {
      throw Error{Exit::transport,
                  fmt::format("{} was damaged in transit from {}, in the block at byte {}",
                              store_.shown(entry.path()), escaped(cluster.host_of(chunk.reader)),
                              (extent.first_block + nth) * block_bytes)};
    }
    store_.blocks.learn_digest(extent.index + nth, digest);
  });
}

void FileIo::compare_with_old_copy(const Extent& extent, TreeCursor& published) {
  if (!is_first_pass_ || !store_.states.is_comparable(extent.entry)) return;
  try_hash_copy(published, store_.share(), extent, [&](std::uint64_t block, Digest digest) {
    if (digest == store_.blocks.digest(block)) store_.blocks.set_held(block, Held::published);
  });
}

void FileIo::write(const Chunk& chunk, std::span<const PlacedExtent> extents, std::span<std::byte> slot) {
  TreeCursor published = store_.workspace().published();
  std::vector<BlockDigest> settled;
  const auto is_lacking = [&](std::uint64_t block) { return store_.blocks.is_lacking(block); };
  const auto settle = [&](const PlacedExtent& extent, const Extent& lacking) {
    compare_with_old_copy(lacking, published);
    for_each_subextent(lacking, is_lacking, [&](const Extent& differing) {
      write_blocks(differing, buffer_for(store_.share(), differing, extent, slot.subspan(extent.offset)));
      store_.blocks.note_arrival(differing);
    });
    for (std::uint32_t nth = 0; nth < lacking.blocks; ++nth)
      settled.push_back(store_.blocks.for_log(lacking, nth));
  };
  try {
    for (const PlacedExtent& extent : extents) {
      check_arrival(chunk, extent, slot);
      for_each_subextent(extent, is_lacking, [&](const Extent& lacking) { settle(extent, lacking); });
    }
  } catch (...) {
    partial_.note_while_failing(settled);
    throw;
  }
  partial_.journal().append(settled);
}

void FileIo::write_blocks(const Extent& extent, std::span<const std::byte> buffer) {
  const Entry& entry = store_.entries()[extent.entry];
  const bool is_new = !store_.states.is_resumed(extent.entry);
  if (is_new && PartialTree::is_written_whole(entry)) {
    const Status status = partial_.write_whole(entry, buffer);
    store_.found.at(extent.entry).note_made(status);
    if (job_.cluster().is_leader()) partial_.sync_if_due();
  } else {
    if (is_new && store_.states.is_comparable(extent.entry)) partial_.create_late(entry);
    const bool is_blank = is_new && is_first_pass_;
    partial_.write_part(entry, buffer, extent.first_block * block_bytes, is_blank);
  }
  store_.states.mark_rebuilt(extent.entry);
  store_.blocks.set_held(extent, Held::partial);
  counts_.written += store_.share().bytes_of(extent).size();
}

void FileIo::copy_from_old_copy(const Extent& extent, TreeCursor& published) {
  const auto buffer =
      thread_scratch(padded_size(store_.entries()[extent.entry], store_.share().bytes_of(extent)));
  if (read_held(extent, buffer, published)) {
    write_blocks(extent, buffer);
  } else {
    store_.blocks.set_held(extent, Held::nowhere);
  }
}

void FileIo::fill_from_old_copies() {
  const auto is_in_old_copy = [&](std::uint64_t block) {
    return store_.blocks.held(block) == Held::published;
  };
  store_.for_each_extent([&](const Extent& extent, TreeCursor& published) {
    if (!store_.states.is_rebuilt(extent.entry)) return;
    for (std::uint32_t skip = 0; skip < extent.blocks; skip += blocks_per_local_read) {
      job_.threads().check_cancelled();
      const Extent part = extent.part(skip, std::min(blocks_per_local_read, extent.blocks - skip));
      for_each_subextent(part, is_in_old_copy,
                         [&](const Extent& old) { copy_from_old_copy(old, published); });
    }
  });
  is_first_pass_ = false;
}

}  // namespace datastage
