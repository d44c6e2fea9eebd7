#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "datastage/sys/hash.hpp"

namespace datastage {

// Which files --split keeps together.

/// A path without its extensions, so that "x.tar" and "x.tar.idx" have one stem. What looks like a number is
/// no extension, since "x.0001.tar" and "x.part2" are the very files that are to be spread.
[[nodiscard]] std::string_view stem_of(std::string_view path);

/// A file or a link of the dataset.
struct BundleMember {
  Digest path = 0;
  Digest stem = 0;
  std::uint64_t link_group = 0;  ///< As in Entry.
  std::uint64_t bytes = 0;       ///< 0 for links, and for the further names of a file.
  bool is_common = false;        ///< --common names it.
};

struct SymbolicLink {
  std::uint32_t member = 0;
  std::string path;
  std::string text;
};

/// Files and links that go to the same nodes.
struct Bundle {
  Digest name = UINT64_MAX;  ///< The least digest of its members' paths.
  std::uint64_t bytes = 0;
  std::uint32_t members = 0;
};

struct Bundles {
  /// Stands for no bundle. Such a member goes to every node.
  static constexpr std::uint32_t common = UINT32_MAX;

  std::vector<Bundle> all;
  std::vector<std::uint32_t> of_member;
};

/// Joins the names of a hard-linked file, links with their targets, and the members of one stem. A link to a
/// directory is common, and so is whatever is linked with a common member.
[[nodiscard]] Bundles find_bundles(std::span<const BundleMember> members,
                                   std::span<const SymbolicLink> links);

}  // namespace datastage
