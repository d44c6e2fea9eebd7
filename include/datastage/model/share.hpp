#pragma once

#include <vector>

#include "datastage/model/manifest.hpp"
#include "datastage/sys/hash.hpp"

namespace datastage {

/// Consecutive blocks of one file.
struct Extent {
  std::uint32_t entry = 0;
  std::uint32_t blocks = 0;
  std::uint64_t first_block = 0;  ///< Within the file.
  std::uint64_t index = 0;        ///< Of the first block, among all blocks of the Share.

  [[nodiscard]] Extent part(std::uint32_t skip, std::uint32_t count) const {
    return {entry, count, first_block + skip, index + skip};
  }
  [[nodiscard]] Range in_file() const { return {first_block, first_block + blocks}; }
};

/// One lane's part of the dataset. It is the same on every node, but for `is_elsewhere`.
struct Share {
  Manifest entries;
  std::vector<Extent> extents;  ///< What the lane carries.
  std::uint64_t blocks = 0;
  /// The large files, which any lane may carry parts of, in an order common to all lanes.
  std::vector<std::uint32_t> striped;

  /// By entry, or empty. Under --split each node holds only some files,
  /// and under --from the node that has the original at DEST writes none.
  std::vector<bool> is_elsewhere;

  /// Whether this node is to have a copy of the entry.
  [[nodiscard]] bool is_wanted(std::size_t entry) const {
    return is_elsewhere.empty() || !is_elsewhere[entry];
  }
  [[nodiscard]] Range bytes_of(const Extent& extent) const {
    return entries[extent.entry].bytes_of(extent.in_file());
  }
};

/// Calls `visit` with each longest Extent within `extent` for whose blocks `belongs(index)` holds.
void for_each_subextent(const Extent& extent, const auto& belongs, const auto& visit) {
  std::uint32_t begin = 0;
  while (begin < extent.blocks) {
    std::uint32_t end = begin;
    while (end < extent.blocks && belongs(extent.index + end)) ++end;
    if (end > begin) visit(extent.part(begin, end - begin));
    begin = end + 1;
  }
}

/// Calls `visit(n, bytes)` for the nth block of `content`, which starts at a block boundary.
void for_each_block(std::span<const std::byte> content, const auto& visit) {
  for (std::size_t at = 0; at < content.size(); at += block_bytes) {
    visit(at / block_bytes, content.subspan(at, std::min(block_bytes, content.size() - at)));
  }
}

/// Stands for a block whose digest nobody has recorded.
constexpr Digest unknown_digest = 0;

}  // namespace datastage
