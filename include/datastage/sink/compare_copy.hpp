#pragma once

#include <functional>

#include "datastage/model/share.hpp"
#include "datastage/sink/rewrite.hpp"
#include "datastage/sink/tree.hpp"

namespace datastage {

// Comparing a node's copy with a lane's share, for the survey and for --verify. Where --relocate has changed
// the copy, `rewrite` says how, and reading it yields the source's bytes.

enum class Mismatch : std::uint8_t { none, missing, kind, link_text, size, hard_link, mtime, mode };

struct EntryMatch {
  Mismatch mismatch = Mismatch::none;  ///< The first that applies.
  Status found;
  std::string link_text;
};

/// Compares all but the content of an owned entry. An mtime may have been truncated by a coarse clock. That
/// of a directory is not compared, nor are the mtime and mode of a file's further names.
[[nodiscard]] EntryMatch compare_entry(const Manifest& entries, std::uint32_t index, TreeCursor& published,
                                       const Rewrite* rewrite);

/// Whether the copy of a sparse file reads as zeros wherever the source has no data.
[[nodiscard]] bool holes_are_zero(const Entry& entry, TreeCursor& published);

/// Reads `bytes` of a copy to the start of `buffer`, which may be padded. A short file yields less.
[[nodiscard]] std::span<const std::byte> read_copy(const File& copy, Range bytes, std::span<std::byte> buffer,
                                                   const Rewrite* rewrite = nullptr);

/// Takes a block's index in the share, and its digest.
using VisitDigest = std::function<void(std::uint64_t, Digest)>;

/// Hashes an extent of a copy, from the disk and not the page cache.
void hash_copy(TreeCursor& tree, const Share& share, const Extent& extent, const VisitDigest& visit,
               const Rewrite* rewrite = nullptr);
/// As hash_copy(), but stops quietly where the copy cannot be read.
void try_hash_copy(TreeCursor& tree, const Share& share, const Extent& extent, const VisitDigest& visit,
                   const Rewrite* rewrite = nullptr);

}  // namespace datastage
