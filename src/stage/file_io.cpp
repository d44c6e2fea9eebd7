#include "datastage/stage/file_io.hpp"

#include <fcntl.h>

#include <algorithm>

#include "datastage/sink/compare_copy.hpp"
#include "datastage/sys/mapping.hpp"

namespace datastage {

bool FileIo::forward(const Chunk& chunk, Extents extents, std::span<std::byte> slot) {
  TreeCursor published = store_.workspace().published();
  bool is_intact = true;
  for (const PlacedExtent& extent : extents) {
    job_.threads().check_cancelled();
    if (!read_held(extent, buffer_for(extent, extent, slot.subspan(extent.offset)), published)) {
      store_.blocks.set_held(extent, Held::nowhere);
      is_intact = false;
    }
    for (std::uint32_t nth = 0; nth < extent.blocks; ++nth)
      set_digest(chunk, extent, slot, nth, store_.blocks.digest(extent.index + nth));
    counts_.forwarded += extent.bytes;
  }
  return is_intact;
}

bool FileIo::read_held(const Extent& extent, std::span<std::byte> buffer, TreeCursor& published) const {
  const Share& share = store_.share();
  const Entry& entry = share.entries[extent.entry];
  std::uint32_t intact_blocks = 0;
  const auto read_from = [&](TreeCursor& tree, Held where) {
    const auto is_there = [&](std::uint64_t block) { return store_.blocks.held(block) == where; };
    for_each_subextent(extent, is_there, [&](const Extent& part) {
      const File copy = tree.open(entry.path(), O_RDONLY | (entry.is_small() ? 0 : O_DIRECT));
      const auto room = buffer_for(part, extent, buffer);
      const Rewrite* rewrite = where == Held::published ? store_.published_rewrite(extent.entry) : nullptr;
      const auto content = read_copy(copy, share.bytes_of(part), room, rewrite);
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

void FileIo::compare_with_old_copy(const Extent& extent, TreeCursor& published) {
  if (!is_first_pass_ || !store_.states.is_comparable(extent.entry)) return;
  const auto compare = [&](std::uint64_t block, Digest digest) {
    if (digest == store_.blocks.digest(block)) store_.blocks.set_held(block, Held::published);
  };
  try_hash_copy(published, store_.share(), extent, compare, store_.published_rewrite(extent.entry));
}

void FileIo::write(const Chunk& chunk, Extents extents, std::span<std::byte> slot, NodeId reader) {
  TreeCursor published = store_.workspace().published();
  BlockMap& blocks = store_.blocks;
  const auto is_lacking = [&](std::uint64_t block) { return blocks.is_lacking(block); };
  partial_.with_journal([&](std::vector<BlockDigest>& journaled) {
    for (const PlacedExtent& extent : extents) {
      check_arrival(chunk, extent, slot, reader,
                    [&](std::size_t nth, Digest digest) { blocks.learn_digest(extent.index + nth, digest); });
      for_each_subextent(extent, is_lacking, [&](const Extent& lacking) {
        compare_with_old_copy(lacking, published);
        for_each_subextent(lacking, is_lacking, [&](const Extent& differing) {
          write_blocks(differing, buffer_for(differing, extent, slot.subspan(extent.offset)));
          blocks.note_arrival(differing);
        });
        for (std::uint32_t nth = 0; nth < lacking.blocks; ++nth)
          journaled.push_back(blocks.for_log(lacking, nth));
      });
    }
  });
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
