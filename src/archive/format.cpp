#include "datastage/archive/format.hpp"

namespace datastage {

ArchiveFormat format_of(std::string_view start) {
  const auto has_at = [&](std::size_t offset, std::string_view signature) {
    return start.size() > offset && start.substr(offset).starts_with(signature);
  };
  if (has_at(0, "\x1f\x8b")) return ArchiveFormat::tar_gzip;
  if (has_at(0, "PK\3\4") || has_at(0, "PK\5\6")) return ArchiveFormat::zip;

  // pzstd starts with a skippable frame.
  const bool is_zstd = has_at(0, "\x28\xb5\x2f\xfd") || has_at(0, "\x50\x2a\x4d\x18");
  const bool is_xz = has_at(0,
                            "\xfd"
                            "7zXZ");
  const bool is_bzip2 = has_at(0, "BZh") && has_at(4, "1AY&SY");
  return is_zstd || is_xz || is_bzip2 ? ArchiveFormat::tar_compressed : ArchiveFormat::tar;
}

}  // namespace datastage
