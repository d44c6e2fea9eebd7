#pragma once

#include <memory>
#include <span>
#include <string>

namespace datastage {

/// A checksum of bytes that come in parts.
class Checksum {
 public:
  virtual ~Checksum() = default;
  virtual void add(std::span<const std::byte> bytes) = 0;
  /// As xxhsum -H3 or md5sum prints it. Call it once.
  [[nodiscard]] virtual std::string hex() = 0;
};

[[nodiscard]] std::unique_ptr<Checksum> xxh3_checksum();
[[nodiscard]] std::unique_ptr<Checksum> md5_checksum();

}  // namespace datastage
