#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "datastage/archive/format.hpp"
#include "datastage/engine/source_reader.hpp"

namespace datastage {

/// What one node reads of an archive before it streams: its first bytes, and the directory at the end of a
/// zip archive.
struct Probe {
  /// The bytes from `offset` on, as far as one piece has them.
  [[nodiscard]] std::span<const std::byte> bytes_at(std::uint64_t offset) const;

  /// From where on the pieces have all of an archive of this size.
  [[nodiscard]] std::uint64_t start_of_tail(std::uint64_t size) const;

  void pack_into(std::string& out) const;
  void unpack_from(Unpacker& unpack);

  ArchiveFormat format = ArchiveFormat::tar;
  std::map<std::uint64_t, std::string> pieces;  ///< Of a zip archive, by offset.
};

/// Throws as ArchiveReader does.
[[nodiscard]] Probe probe_archive(SourceReader& source, const Entry& archive);

}  // namespace datastage
