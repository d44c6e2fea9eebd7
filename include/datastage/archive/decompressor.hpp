#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <span>
#include <thread>

#include "datastage/archive/block_queue.hpp"
#include "datastage/archive/format.hpp"
#include "datastage/archive/input.hpp"

namespace datastage {

/// Decompresses an archive on a thread of its own, a little ahead of its reader.
class Decompressor {
 public:
  /// The destructor waits for a call of `input` that is under way.
  Decompressor(ArchiveFormat format, ArchiveInput input);
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;
  ~Decompressor();

  /// The next bytes, which are valid until the next call. There are none once the stream has ended and its
  /// checksum has proved right. Throws Error with Exit::source if the stream is damaged or cut short.
  [[nodiscard]] std::span<const std::byte> next();

 private:
  void run(ArchiveFormat format, const ArchiveInput& input) noexcept;

  BlockQueue output_;           ///< An empty block ends it.
  std::exception_ptr failure_;  ///< Set before that block is put in.
  bool has_ended_ = false;
  std::thread thread_;
};

}  // namespace datastage
