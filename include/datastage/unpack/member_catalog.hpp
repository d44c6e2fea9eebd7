#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "datastage/engine/engine.hpp"
#include "datastage/unpack/unpacked_files.hpp"

namespace datastage {

/// Collective over the world. Lists the members of all archives, and gives each lane its share. An archive is
/// read only if no node has its contents. Its files are then written as the observer wishes.
[[nodiscard]] Catalog catalog_members(Engine& engine, Archives& archives, CatalogObserver* observer);

/// What the lane that holds an archive tells the others about one name of a file.
struct FileNote {
  std::string_view path;
  /// In this lane's share, if this member has become that entry, and the entry has the content.
  std::optional<std::uint32_t> entry;
  std::span<const Extent* const> extents;  ///< Those of the entry that this lane carries.
  std::vector<Digest> digests;             ///< Of the blocks of those extents.
  UnpackedFile unpacked;
};

/// Collective over the world. Calls `visit`, on another thread than the main one, for each name of each file
/// that has content. With `files`, it leaves out those that have not been written.
void for_each_file_note(Job& job, const Archives& archives, const UnpackedFiles* files, const Share& share,
                        const std::function<void(const FileNote&)>& visit);

}  // namespace datastage
