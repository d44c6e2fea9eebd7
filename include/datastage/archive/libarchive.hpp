#pragma once

#include <archive.h>

#include <cstdint>
#include <exception>
#include <optional>
#include <string_view>

#include "datastage/archive/input.hpp"
#include "datastage/sys/handle.hpp"

namespace datastage {

/// One of libarchive's readers, fed from an ArchiveInput. Its failures throw Error with Exit::source.
class Libarchive {
 public:
  explicit Libarchive(ArchiveInput input);
  Libarchive(const Libarchive&) = delete;
  Libarchive& operator=(const Libarchive&) = delete;
  ~Libarchive() = default;

  [[nodiscard]] archive* get() const { return reader_.get(); }

  /// Once the formats are set. With a `size`, the reader may seek.
  void open(std::optional<std::uint64_t> size = std::nullopt);

  /// Throws what the input has thrown, or else libarchive's message unless `result` is a count or the end.
  void check(std::int64_t result) const;

  [[nodiscard]] std::string_view message() const;

 private:
  static la_ssize_t read(archive* reader, void* self, const void** bytes);
  static la_int64_t seek(archive* reader, void* self, la_int64_t offset, int whence);

  ArchiveInput input_;
  std::uint64_t offset_ = 0;
  std::uint64_t size_ = 0;
  std::exception_ptr input_failure_;  ///< It must not be thrown through C code.
  Handle<archive, archive_read_free> reader_{archive_read_new()};
};

}  // namespace datastage
