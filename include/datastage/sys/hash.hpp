#pragma once

#include <algorithm>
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

/// A digest cut to 32 bits. It is never 0, which can therefore stand for "unknown".
[[nodiscard]] inline std::uint32_t tag_of(std::string_view text, Digest seed = 0) noexcept {
  return std::max(static_cast<std::uint32_t>(digest_of(text, seed)), 1U);
}

}  // namespace datastage
