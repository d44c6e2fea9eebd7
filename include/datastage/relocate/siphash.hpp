#pragma once

#include <cstdint>
#include <string_view>

namespace datastage {

/// SipHash-c-d as CPython uses it for the hash of a module: the second half of the key is 0. OpenSSL lets the
/// rounds be chosen only from version 3 on.
[[nodiscard]] std::uint64_t siphash(std::uint64_t key, std::string_view text, int c_rounds, int d_rounds);

/// Of up to eight bytes.
[[nodiscard]] std::uint64_t from_little_endian(std::string_view bytes);

}  // namespace datastage
