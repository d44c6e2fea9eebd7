#pragma once

#include <fcntl.h>

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "datastage/model/status.hpp"
#include "datastage/sys/error.hpp"

namespace datastage {

/// What direct I/O asks of addresses, offsets and lengths. Storage that wants more gets buffered I/O.
constexpr std::uint64_t page_bytes = 4096;

[[nodiscard]] constexpr std::uint64_t divide_up(std::uint64_t value, std::uint64_t unit) {
  return (value + unit - 1) / unit;
}
[[nodiscard]] constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t unit) {
  return divide_up(value, unit) * unit;
}

/// An open file or directory. Failures throw Error, naming path() and carrying the exit status given at open.
/// O_DIRECT is a wish: where open, read or write refuses it, I/O goes on buffered.
class File {
 public:
  File() = default;
  File(const std::string& path, int flags, Exit blame, mode_t mode = 0);
  /// Opens `name` in `directory`. Messages call it `shown`, by default its path.
  File(const File& directory, const std::string& name, int flags, mode_t mode = 0, std::string shown = {});
  File(File&& other) noexcept { *this = std::move(other); }
  File& operator=(File&& other) noexcept;
  ~File();

  [[nodiscard]] explicit operator bool() const { return descriptor_ >= 0; }
  [[nodiscard]] int descriptor() const { return descriptor_; }
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string path_of(std::string_view name) const;

  /// Falls short only at the end of the file.
  [[nodiscard]] std::size_t read(std::span<std::byte> into, std::uint64_t offset) const;
  /// From the current position, so that it works on pipes too.
  [[nodiscard]] std::string read_all() const;
  void write(std::span<const std::byte> bytes, std::uint64_t offset) const;
  [[nodiscard]] Status status() const;
  /// Ascending byte ranges outside which the first `size` bytes are zero; all of them if holes are unknown.
  [[nodiscard]] std::vector<Range> data_ranges(std::uint64_t size) const;
  /// Turns direct I/O off if the page cache holds the whole file anyway.
  void use_cache_if_full();
  /// Unlike the destructor, reports write errors that the file system deferred.
  void close();

  /// Of an entry in this directory, if it exists. Does not follow a link.
  [[nodiscard]] std::optional<Status> status_of(const std::string& name) const;
  [[nodiscard]] std::string read_link(const std::string& name) const;
  /// Calls `visit` with every name in this directory but "." and "..".
  void list(const std::function<void(std::string_view)>& visit) const;
  [[nodiscard]] std::vector<std::string> names() const;

  /// Throws for errno if `result`, from a call on this file or on its entry `name`, is negative.
  void check(std::int64_t result, std::string_view operation, std::string_view name = {}) const;

 private:
  void open(int directory, const std::string& name, int flags, mode_t mode);
  void stop_direct_io() const;
  std::size_t transfer(std::string_view operation, const std::function<ssize_t()>& call) const;

  int descriptor_ = -1;
  bool direct_ = false;
  Exit blame_ = Exit::destination;
  std::string path_;
};

/// The content of a small file, if it can be read.
[[nodiscard]] std::optional<std::string> try_read(const std::string& path);

/// Replaces the content of a file, or writes to a pipe or a terminal.
void save(const std::string& path, std::string_view text, Exit blame);

}  // namespace datastage
