#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "datastage/sys/error.hpp"
#include "datastage/sys/hash.hpp"
#include "datastage/sys/status.hpp"

namespace datastage {

/// Direct I/O bypasses the page cache. It is a wish: where it is refused, I/O is buffered.
enum class Caching : std::uint8_t { buffered, direct };

/// An open regular file. Threads may share it.
class SourceFile {
 public:
  virtual ~SourceFile() = default;

  /// Fills `into` from `offset` and returns the count, which falls short only at the end of the file.
  [[nodiscard]] virtual std::size_t read(std::span<std::byte> into, std::uint64_t offset) = 0;
  /// Whether a read beyond the first `size` bytes yields nothing.
  [[nodiscard]] virtual bool ends_at(std::uint64_t size) = 0;
  /// As it is now, not as a cache has it.
  [[nodiscard]] virtual Status status() = 0;
  /// Ascending byte ranges outside which a file of `size` bytes is zero; all of it if holes are unknown.
  [[nodiscard]] virtual std::vector<Range> data_ranges(std::uint64_t size) = 0;
};

/// Reads from many files at once, with their requests in flight together. Threads may share it.
class BatchReader {
 public:
  struct Read {
    std::string path;
    std::uint64_t offset = 0;
    std::span<std::byte> into;  ///< Not empty.
    std::size_t count = 0;      ///< As SourceFile::read() returns it.
    Status status{};            ///< Of the file, after the read.
  };

  virtual ~BatchReader() = default;
  /// Fills in the counts and statuses. Fails as Source::open() and SourceFile::read() do.
  virtual void read(std::span<Read> reads) = 0;
};

/// Throws Error unless `count` is all of `bytes`, and `file` is still as the walk saw it: in that `state`,
/// and no longer than `size`. Call it after reading, so that a write which overlapped the read shows.
void require_unchanged(SourceFile& file, std::string_view location, Digest state, std::uint64_t size,
                       Range bytes, std::uint64_t count);

/// How long after a write its times may take to show, where they lag.
constexpr std::chrono::milliseconds longest_time_lag{1200};

/// The error for a file that is no longer what the walk saw.
[[nodiscard]] Error changed_while_read(std::string_view location);

/// What a file system can be trusted with.
struct VolumeTraits {
  bool tracks_changes = true;      ///< Every change to a file's content changes its ctime, or else `image`.
  bool is_layered = false;         ///< It shows files of other file systems, such as images.
  bool is_local = false;           ///< No other host can mount it at the same time.
  bool has_lagging_times = false;  ///< New times may take a second to show, even after close.
  bool may_archive = false;        ///< It may move a file's data to tape, and recall it on a read or a seek.
  Digest image = 0;                ///< The state of the file that holds it, if it is a read-only image.
};

/// The storage that a dataset comes from. Threads may share it. Paths are absolute within it, and free of
/// ".", ".." and links above their last component; resolve() makes them so.
/// Every failure throws Error with Exit::source and the errno as its code.
class Source {
 public:
  virtual ~Source() = default;

  /// What to put before a path so that users recognise it: "" or "daos://pool/container".
  [[nodiscard]] virtual std::string prefix() const = 0;
  /// Whether its paths are those of this host's file systems, so that they can lead to the destination.
  [[nodiscard]] virtual bool is_mounted() const = 0;
  /// Opaque bytes with which other ranks share this connection instead of making their own.
  [[nodiscard]] virtual std::string ticket() = 0;
  /// As it is now, not as a cache has it. Does not follow a link in the last component.
  [[nodiscard]] virtual Status status(const std::string& path) = 0;
  /// As status(), but a change may go unnoticed where that saves a request. It is for files that will be
  /// read, and checked then.
  [[nodiscard]] virtual Status quick_status(const std::string& path) { return status(path); }
  /// As status(), but an entry that does not exist is no failure.
  [[nodiscard]] std::optional<Status> status_if_present(const std::string& path);
  /// Of the file system that holds the entry, which has this `status`.
  [[nodiscard]] virtual VolumeTraits volume(const std::string& path, const Status& status) = 0;
  /// The entry's POSIX ACL as Linux encodes it, or "" if it has none.
  [[nodiscard]] virtual std::string acl(const std::string& path) = 0;
  /// Whether the modes of entries decide who may read them. Otherwise there is no telling who may.
  [[nodiscard]] virtual bool enforces_modes() const = 0;
  [[nodiscard]] virtual std::string read_link(const std::string& path) = 0;
  /// Calls `visit` with every name but "." and "..", in any order and never from two threads at once.
  virtual void list(const std::string& directory, const std::function<void(std::string_view)>& visit) = 0;
  /// Throws if this user may not read the regular file that has this `status`.
  virtual void check_readable(const std::string& path, const Status& status) = 0;
  /// Does not follow a link in the last component, and never blocks on a FIFO.
  [[nodiscard]] virtual std::unique_ptr<SourceFile> open(const std::string& path, Caching caching) = 0;
  /// Null unless reading small files in batches is quicker than opening each.
  [[nodiscard]] virtual BatchReader* batch_reader() { return nullptr; }
};

}  // namespace datastage
