#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

namespace datastage {

/// The kernel's page size, or 64 KiB on architectures whose kernels are also built with pages of that size.
/// So all nodes of a job lay their buffers out alike.
[[nodiscard]] std::uint64_t largest_page_bytes();

/// What direct I/O asks of addresses, offsets and lengths. Storage that wants more gets buffered I/O.
inline const std::uint64_t page_bytes = largest_page_bytes();

/// Owns a range of mmap(2).
class Mapping {
 public:
  Mapping() = default;
  /// Zeroed, page-aligned memory, on huge pages where the kernel has them. Untouched pages cost nothing.
  explicit Mapping(std::size_t bytes);
  Mapping(Mapping&& other) noexcept { *this = std::move(other); }
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(mapped_, other.mapped_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  [[nodiscard]] std::span<std::byte> bytes() const noexcept { return bytes_; }

 private:
  std::span<std::byte> mapped_;
  std::span<std::byte> bytes_;  ///< Within `mapped_`.
};

/// Page-aligned memory that the calling thread may use until its next call.
[[nodiscard]] std::span<std::byte> thread_scratch(std::size_t bytes);

}  // namespace datastage
