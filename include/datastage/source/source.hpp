#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "datastage/model/status.hpp"

namespace datastage {

/// Direct I/O bypasses the page cache. It is a wish: where it is refused, I/O is buffered.
enum class Caching : std::uint8_t { buffered, direct };

/// An open regular file. Threads may share it.
class SourceFile {
 public:
  virtual ~SourceFile() = default;

  /// Fills `into` from `offset` and returns the count, which falls short only at the end of the file.
  [[nodiscard]] virtual std::size_t read(std::span<std::byte> into, std::uint64_t offset) = 0;
  /// Kind, size and mtime as they are now.
  [[nodiscard]] virtual Status status() = 0;
  /// Ascending byte ranges outside which a file of `size` bytes is zero; all of it if holes are unknown.
  [[nodiscard]] virtual std::vector<Range> data_ranges(std::uint64_t size) = 0;
};

/// Throws Error unless `file` is still as the walk saw it. Call it after reading, so that a write which
/// overlapped the read shows.
void require_unchanged(SourceFile& file, std::string_view shown, std::uint64_t size, Timestamp mtime,
                       bool read_in_full);

/// The storage that a dataset comes from. Threads may share it. Paths are absolute within it, and free of
/// ".", ".." and links above their last component; resolve() makes them so.
/// Every failure throws Error with Exit::source and the errno as its code.
class Source {
 public:
  virtual ~Source() = default;

  /// What to put before a path so that users recognise it: "" or "daos://pool/container".
  [[nodiscard]] virtual std::string prefix() const = 0;
  /// Opaque bytes with which other ranks share this connection instead of making their own.
  [[nodiscard]] virtual std::string ticket() = 0;
  /// Does not follow a link in the last component.
  [[nodiscard]] virtual Status status(const std::string& path) = 0;
  [[nodiscard]] virtual std::string read_link(const std::string& path) = 0;
  /// Calls `visit` with every name but "." and "..", in any order and never from two threads at once.
  virtual void list(const std::string& directory, const std::function<void(std::string_view)>& visit) = 0;
  /// Throws if this user may not read the regular file that has this `status`.
  virtual void check_readable(const std::string& path, const Status& status) = 0;
  /// Does not follow a link in the last component, and never blocks on a FIFO.
  [[nodiscard]] virtual std::unique_ptr<SourceFile> open(const std::string& path, Caching caching) = 0;
};

}  // namespace datastage
