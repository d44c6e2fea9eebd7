#include "datastage/sys/hash.hpp"

#include "datastage/sys/xxhash.hpp"

namespace datastage {

Digest digest_of(std::span<const std::byte> bytes, Digest seed) noexcept {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

}  // namespace datastage
