#pragma once

#include <cstdint>
#include <string_view>

namespace datastage {

enum class ArchiveFormat : std::uint8_t {
  tar,
  tar_gzip,
  tar_compressed,  ///< With zstd, xz or bzip2.
  zip,
};

/// From an archive's first bytes. What is nothing else is taken for plain tar, which has no signature there.
[[nodiscard]] ArchiveFormat format_of(std::string_view start);

}  // namespace datastage
