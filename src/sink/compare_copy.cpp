#include "datastage/sink/compare_copy.hpp"

#include <fcntl.h>

#include <algorithm>

#include "datastage/sink/attributes.hpp"
#include "datastage/sys/mapping.hpp"

namespace datastage {

EntryMatch compare_entry(const Manifest& entries, std::uint32_t index, TreeCursor& published,
                         const Rewrite* rewrite) {
  const Entry& entry = entries[index];
  const auto found = published.status(entry.path());
  if (!found) return {Mismatch::missing};
  if (found->kind != entry.kind) return {Mismatch::kind, *found};
  if (entry.kind == Kind::link) {
    const Place place = published.at(entry.path());
    std::string text = place.directory.read_link(place.name);
    if (text != text_of_copy(entry, rewrite)) return {Mismatch::link_text, *found, std::move(text)};
  }
  if (entry.kind == Kind::file && found->size != size_of_copy(entry, rewrite))
    return {Mismatch::size, *found};
  if (const std::uint32_t first = entries.first_name(index); first != index) {
    const auto other = published.status(entries[first].path());
    return {other && other->inode == found->inode ? Mismatch::none : Mismatch::hard_link, *found};
  }
  if (entry.kind != Kind::directory && !is_stored_form_of(found->mtime, entry.mtime())) {
    return {Mismatch::mtime, *found};
  }
  if (entry.kind != Kind::link && !has_permissions(*found, entry.permissions()))
    return {Mismatch::mode, *found};
  return {Mismatch::none, *found};
}

bool holes_are_zero(const Entry& entry, TreeCursor& published) {
  const File copy = published.open(entry.path(), O_RDONLY | O_DIRECT);
  std::vector<Range> in_source;
  entry.for_each_data_range([&](Range blocks) { in_source.push_back(blocks); });
  for (const Range& blocks : blocks_covering(copy.data_ranges(entry.size))) {
    for (std::uint64_t block = blocks.begin; block < blocks.end; ++block) {
      const auto data = std::ranges::upper_bound(in_source, block, {}, &Range::end);
      if (data != in_source.end() && data->begin <= block) continue;
      const auto content = read_copy(copy, entry.bytes_of({block, block + 1}), thread_scratch(block_bytes));
      if (std::ranges::any_of(content, [](std::byte byte) { return byte != std::byte{}; })) return false;
    }
  }
  return true;
}

std::span<const std::byte> read_copy(const File& copy, Range bytes, std::span<std::byte> buffer,
                                     const Rewrite* rewrite) {
  if (rewrite == nullptr)
    return buffer.first(std::min<std::size_t>(copy.read(buffer, bytes.begin), bytes.size()));
  const std::string original = original_in(copy, rewrite).read(bytes.begin, bytes.size());
  std::ranges::copy(std::as_bytes(std::span{original}), buffer.begin());
  return buffer.first(original.size());
}

void hash_copy(TreeCursor& tree, const Share& share, const Extent& extent, const VisitDigest& visit,
               const Rewrite* rewrite) {
  const File copy =
      tree.open(share.entries[extent.entry].path(), O_RDONLY | (rewrite != nullptr ? 0 : O_DIRECT));
  const Range whole = share.bytes_of(extent);  // Without direct I/O, this gets past the cache.
  copy.attempt("read", {}, [&](int file) {
    return posix_fadvise(file, static_cast<off_t>(whole.begin),
                         static_cast<off_t>(round_up(whole.size(), page_bytes)), POSIX_FADV_DONTNEED);
  });
  for (std::uint32_t skip = 0; skip < extent.blocks; skip += blocks_per_local_read) {
    const Extent part = extent.part(skip, std::min(blocks_per_local_read, extent.blocks - skip));
    const Range bytes = share.bytes_of(part);
    const auto buffer = thread_scratch(round_up(bytes.size(), page_bytes));
    const std::size_t count = read_copy(copy, bytes, buffer, rewrite).size();
    for_each_block(buffer.first(bytes.size()), [&](std::size_t block, auto content) {
      const bool is_whole = block * block_bytes + content.size() <= count;
      visit(part.index + block, is_whole ? digest_of(content) : unknown_digest);
    });
  }
}

void try_hash_copy(TreeCursor& tree, const Share& share, const Extent& extent, const VisitDigest& visit,
                   const Rewrite* rewrite) try {
  hash_copy(tree, share, extent, visit, rewrite);
} catch (const Error&) {
  // What cannot be read is not here.
}

}  // namespace datastage
