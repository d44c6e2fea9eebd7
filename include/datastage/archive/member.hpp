#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "datastage/model/entry.hpp"
#include "datastage/sys/pack.hpp"

namespace datastage {

/// A file, directory or link in an archive.
struct Member {
  /// Of a file, once its digests are known. It depends on the content alone, so a file that a newer archive
  /// has unchanged keeps its version.
  [[nodiscard]] SourceVersion version() const;

  /// The ranges of blocks that hold data.
  [[nodiscard]] std::vector<Range> data_blocks() const;

  void pack_into(std::string& out) const;
  void unpack_from(Unpacker& unpack);

  std::string path;       ///< As the archive spells it. In a MemberList it is as Entry::path().
  std::string link_text;  ///< For a hard link, the path of the file, spelled likewise.
  Kind kind = Kind::special;
  bool is_hard_link = false;
  bool is_implied = false;  ///< A directory that the archive has only in the paths of other members.
  bool is_sparse = false;
  std::uint16_t mode = 0;
  Timestamp mtime;
  std::uint64_t size = 0;
  std::vector<Range> sparse_blocks;  ///< If it is sparse, those that hold data.
  std::vector<Digest> digests;       ///< Of the blocks that hold data.
};

}  // namespace datastage
