#pragma once

#include <cstddef>
#include <span>
#include <utility>

namespace datastage {

/// Owns a range of mmap(2).
class Mapping {
 public:
  Mapping() = default;
  /// Zeroed, page-aligned memory, on huge pages where the kernel has them. Untouched pages cost nothing.
  explicit Mapping(std::size_t bytes);
  Mapping(Mapping&& other) noexcept : bytes_{std::exchange(other.bytes_, {})} {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  [[nodiscard]] std::span<std::byte> bytes() const noexcept { return bytes_; }

 private:
  std::span<std::byte> bytes_;
};

/// Page-aligned memory that the calling thread may use until its next call.
[[nodiscard]] std::span<std::byte> thread_scratch(std::size_t bytes);

}  // namespace datastage
