#pragma once

#include <span>

#include "datastage/sys/file.hpp"

namespace datastage {

/// Writes parts of large files, in the way that suits one file system. Threads may share it.
class PartWriter {
 public:
  /// For the file system that holds `directory`.
  explicit PartWriter(const File& directory);

  /// Whether large files are to be reserved in advance and opened with O_DIRECT.
  [[nodiscard]] bool bypasses_cache() const { return bypasses_cache_; }

  void write(const File& file, std::span<const std::byte> content, std::uint64_t offset) const;
  /// For whole pages that have never been written. Long runs of zeros stay holes.
  void write_around_zeros(const File& file, std::span<const std::byte> content, std::uint64_t offset) const;

 private:
  bool bypasses_cache_;
  bool submits_writes_;  ///< As asynchronous I/O, because pwrite() would have the writers take turns.
};

}  // namespace datastage
