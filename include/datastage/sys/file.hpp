#pragma once

#include <fcntl.h>
#include <sys/vfs.h>

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "datastage/sys/activity.hpp"
#include "datastage/sys/error.hpp"
#include "datastage/sys/mapping.hpp"
#include "datastage/sys/status.hpp"

namespace datastage {

[[nodiscard]] constexpr std::uint64_t divide_up(std::uint64_t value, std::uint64_t unit) {
  return (value + unit - 1) / unit;
}
[[nodiscard]] constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t unit) {
  return divide_up(value, unit) * unit;
}

/// Where a status comes from. A network file system's client may cache one for a minute.
enum class Attributes : std::uint8_t { cached, fresh };

/// An open file or directory. Failures throw Error, naming path() and carrying the exit status given at open.
/// O_DIRECT is a wish: where open, read or write refuses it, I/O goes on buffered. O_NONBLOCK keeps a FIFO
/// from blocking, but a regular file is opened even if a lease must be broken first.
///
/// Only call() and the attempts hand out the descriptor, and they mark an Activity. So no system call on a
/// file can hang unnoticed.
class File {
 public:
  File() = default;
  File(const std::string& path, int flags, Exit blame, mode_t mode = 0);
  /// Opens `name` in `directory`. Messages call it `shown`, by default its path.
  File(const File& directory, const std::string& name, int flags, mode_t mode = 0, std::string shown = {});
  File(File&& other) noexcept { *this = std::move(other); }
  File& operator=(File&& other) noexcept;
  ~File();

  /// The working directory, in which any path serves as the name of an entry.
  [[nodiscard]] static File working_directory(Exit blame);
  [[nodiscard]] static File standard_output();

  [[nodiscard]] explicit operator bool() const { return descriptor_ >= 0; }
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string path_of(std::string_view name) const;

  /// Runs `system_call(descriptor)`, which does `operation` to this file or to its entry `name`.
  /// Returns its result, or the negated errno if it fails.
  std::int64_t attempt(std::string_view operation, std::string_view name, const auto& system_call) const {
    const Activity activity{operation, path_, name, blame_};
    std::int64_t result = 0;
    do {
      result = system_call(descriptor_);
    } while (result < 0 && errno == EINTR);
    return result < 0 ? -errno : result;
  }
  /// As attempt(), but a failure throws.
  std::int64_t call(std::string_view operation, std::string_view name, const auto& system_call) const {
    return checked(attempt(operation, name, system_call), operation, name);
  }
  /// As attempt(), for a call that takes the descriptor of `other` and then this one.
  std::int64_t attempt_from(const File& other, std::string_view operation, std::string_view name,
                            const auto& system_call) const {
    return attempt(operation, name, [&](int own) { return system_call(other.descriptor_, own); });
  }
  /// Throws if `result`, from attempt(), is a failure.
  std::int64_t checked(std::int64_t result, std::string_view operation, std::string_view name = {}) const;

  /// Falls short only at the end of the file.
  [[nodiscard]] std::size_t read(std::span<std::byte> into, std::uint64_t offset) const;
  /// From the current position, so that it works on pipes too.
  [[nodiscard]] std::string read_all() const;
  /// Whether there is nothing to read at `offset`.
  [[nodiscard]] bool ends_at(std::uint64_t offset) const;
  void write(std::span<const std::byte> bytes, std::uint64_t offset) const;
  /// At the current position, so that it works on pipes too.
  void append(std::string_view text) const;
  void sync() const;
  [[nodiscard]] Status status(Attributes attributes = Attributes::cached) const;
  [[nodiscard]] struct statfs file_system() const;
  /// Ascending byte ranges outside which the file system says that the first `size` bytes are zero; all of
  /// them if it does not know.
  [[nodiscard]] std::vector<Range> data_ranges(std::uint64_t size) const;
  /// Clears O_NONBLOCK, under which some file systems refuse to wait for a lock or for tape.
  void make_blocking() const;
  /// Turns direct I/O off if the page cache holds the whole file anyway.
  void use_cache_if_full();
  /// Unlike the destructor, reports write errors that the file system deferred.
  void close();

  /// Of an entry in this directory, if it exists. Does not follow a link.
  [[nodiscard]] std::optional<Status> status_of(const std::string& name,
                                                Attributes attributes = Attributes::cached) const;
  /// Of what an entry leads to, through any links. Nothing if that is out of reach.
  [[nodiscard]] std::optional<Status> target_of(const std::string& name) const;
  /// Whether the kernel can look an entry up without asking the file system, if it says.
  [[nodiscard]] std::optional<bool> has_cached(const std::string& name) const;
  /// The POSIX access ACL of an entry as the kernel encodes it, or "" if it has none.
  [[nodiscard]] std::string acl_of(const std::string& name) const;
  [[nodiscard]] std::string read_link(const std::string& name) const;
  /// Calls `visit` with every name in this directory but "." and "..".
  void list(const std::function<void(std::string_view)>& visit) const;
  [[nodiscard]] std::vector<std::string> names() const;
  /// It lists no further than the first.
  [[nodiscard]] bool has_names() const;

 private:
  void open(const File& directory, const std::string& name, int flags, mode_t mode);
  void stop_direct_io() const;
  std::size_t transfer(std::string_view operation, const std::function<ssize_t(int)>& system_call) const;
  /// Returns 0 or the negated errno.
  std::int64_t stat(const std::string& name, int flags, Status& status) const;

  int descriptor_ = -1;
  bool direct_ = false;
  Exit blame_ = Exit::destination;
  std::string path_;
};

/// The content of a small file, if it can be read.
[[nodiscard]] std::optional<std::string> try_read(const std::string& path);

/// Replaces the content of a file, or writes to a pipe or a terminal.
void save(const std::string& path, std::string_view text, Exit blame);

/// Writes to standard output, unbuffered. Throws Error with Exit::usage.
void print(std::string_view text);

}  // namespace datastage
