#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace datastage {

/// XXH3, 64 bits.
using Digest = std::uint64_t;

[[nodiscard]] Digest digest_of(std::span<const std::byte> bytes, Digest seed = 0) noexcept;

[[nodiscard]] inline Digest digest_of(std::string_view text, Digest seed = 0) noexcept {
  return digest_of(std::as_bytes(std::span{text}), seed);
}

}  // namespace datastage
