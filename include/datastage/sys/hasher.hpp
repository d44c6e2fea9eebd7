#pragma once

#include <new>

#include "datastage/sys/handle.hpp"
#include "datastage/sys/hash.hpp"
#include "datastage/sys/xxhash.hpp"

namespace datastage {

/// Computes digest_of() for bytes that come in parts.
class Hasher {
 public:
  Hasher() {
    if (XXH3_64bits_reset(state_.get()) != XXH_OK) throw std::bad_alloc{};
  }

  void add(std::span<const std::byte> bytes) { XXH3_64bits_update(state_.get(), bytes.data(), bytes.size()); }
  void add(std::string_view text) { add(std::as_bytes(std::span{text})); }
  [[nodiscard]] Digest digest() const { return XXH3_64bits_digest(state_.get()); }

 private:
  Handle<XXH3_state_t, XXH3_freeState> state_{XXH3_createState()};
};

}  // namespace datastage
