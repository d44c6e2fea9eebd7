#include "datastage/sys/file.hpp"

#include <dirent.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include <fstream>
#include "datastage/sys/handle.hpp"
#include "datastage/sys/path.hpp"

namespace datastage {

File::File(const std::string& path, int flags, Exit blame, mode_t mode) : blame_{blame}, path_{path} {
  open(AT_FDCWD, path, flags, mode);
}

File::File(const File& directory, const std::string& name, int flags, mode_t mode, std::string shown)
    : blame_{directory.blame_}, path_{shown.empty() ? directory.path_of(name) : std::move(shown)} {
  open(directory.descriptor_, name, flags, mode);
}

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(direct_, other.direct_);
  std::swap(blame_, other.blame_);
  std::swap(path_, other.path_);
  return *this;
}

File::~File() {
  if (*this) ::close(descriptor_);
}

void File::open(int directory, const std::string& name, int flags, mode_t mode) {
  direct_ = (flags & O_DIRECT) != 0;
  do {
    descriptor_ = openat(directory, name.c_str(), flags | O_CLOEXEC, mode);
  } while (descriptor_ < 0 && errno == EINTR);
  if (descriptor_ < 0 && errno == EINVAL && direct_) {
    open(directory, name, flags & ~O_DIRECT, mode);
    posix_fadvise(descriptor_, 0, 0, POSIX_FADV_RANDOM);  // Read-ahead would fetch other nodes' parts.
  }
  check(descriptor_, (flags & O_CREAT) != 0 ? "create" : "open");
}

std::string File::path_of(std::string_view name) const {
  return name.empty() || name == "." ? path_ : joined(path_, name);
}

void File::check(std::int64_t result, std::string_view operation, std::string_view name) const {
  const int code = errno;
  if (result < 0) throw io_error(blame_, operation, path_of(name), code);
}

void File::stop_direct_io() const {
  check(fcntl(descriptor_, F_SETFL, fcntl(descriptor_, F_GETFL) & ~O_DIRECT), "stop direct I/O on");
  posix_fadvise(descriptor_, 0, 0, POSIX_FADV_RANDOM);
}

void File::use_cache_if_full() {
  constexpr long cachestat = 451;  // On every architecture, from Linux 6.5. The C library has no wrapper.
  const std::array<std::uint64_t, 2> whole_file{};
  std::array<std::uint64_t, 5> pages{};
  if (syscall(cachestat, descriptor_, whole_file.data(), pages.data(), 0) < 0 || pages[0] == 0) return;
  if (pages[0] * sysconf(_SC_PAGESIZE) >= status().size && std::exchange(direct_, false)) stop_direct_io();
}

std::size_t File::transfer(std::string_view operation, const std::function<ssize_t()>& call) const {
  for (bool direct = direct_;;) {
    const ssize_t count = call();
    if (count < 0 && errno == EINVAL && std::exchange(direct, false)) {
      stop_direct_io();
    } else if (count >= 0 || errno != EINTR) {
      check(count, operation);
      return count;
    }
  }
}

std::size_t File::read(std::span<std::byte> into, std::uint64_t offset) const {
  std::size_t done = 0;
  for (std::size_t count = 1; count > 0 && done < into.size(); done += count) {
    count = transfer("read", [&] {
      return pread(descriptor_, &into[done], into.size() - done, static_cast<off_t>(offset + done));
    });
  }
  return done;
}

std::string File::read_all() const {
  std::string text;
  std::array<char, 4 * page_bytes> buffer{};
  const auto call = [&] { return ::read(descriptor_, buffer.data(), buffer.size()); };
  while (const std::size_t count = transfer("read", call)) text.append(buffer.data(), count);
  return text;
}

void File::write(std::span<const std::byte> bytes, std::uint64_t offset) const {
  for (std::size_t done = 0; done < bytes.size();) {
    const std::size_t count = transfer("write", [&] {
      return pwrite(descriptor_, &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    });
    if (count == 0) throw io_error(blame_, "write", path_, ENOSPC);
    done += count;
  }
}

Status File::status() const {
  struct stat raw {};
  check(fstat(descriptor_, &raw), "stat");
  return status_from(raw);
}

std::vector<Range> File::data_ranges(std::uint64_t size) const {
  std::vector<Range> ranges;
  for (std::uint64_t at = 0; at < size; at = ranges.back().end) {
    const off_t begin = lseek(descriptor_, static_cast<off_t>(at), SEEK_DATA);
    if (begin < 0 ? errno == ENXIO : static_cast<std::uint64_t>(begin) >= size) break;
    const off_t end = begin < 0 ? begin : lseek(descriptor_, begin, SEEK_HOLE);
    if (end <= begin) return {{0, size}};
    ranges.push_back({static_cast<std::uint64_t>(begin), std::min<std::uint64_t>(end, size)});
  }
  return ranges;
}

void File::close() {
  if (::close(std::exchange(descriptor_, -1)) < 0 && errno != EINTR) check(-1, "close");
}

std::optional<Status> File::status_of(const std::string& name) const {
  struct stat raw {};
  const int result = fstatat(descriptor_, name.c_str(), &raw, AT_SYMLINK_NOFOLLOW);
  if (result < 0 && errno == ENOENT) return std::nullopt;
  check(result, "stat", name);
  return status_from(raw);
}

std::string File::read_link(const std::string& name) const {
  std::array<char, PATH_MAX> text{};
  const ssize_t length = readlinkat(descriptor_, name.c_str(), text.data(), text.size());
  check(length, "read the link", name);
  return {text.data(), static_cast<std::size_t>(length)};
}

void File::list(const std::function<void(std::string_view)>& visit) const {
  const int own = openat(descriptor_, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  check(own, "list");
  const Handle<DIR, closedir> stream{fdopendir(own)};
  check(stream ? 0 : -1, "list");
  for (errno = 0; const dirent* entry = readdir(stream.get()); errno = 0) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") visit(name);
  }
  check(errno == 0 ? 0 : -1, "list");
}

std::vector<std::string> File::names() const {
  std::vector<std::string> found;
  list([&](std::string_view name) { found.emplace_back(name); });
  return found;
}

std::optional<std::string> try_read(const std::string& path) try {
  return File{path, O_RDONLY | O_NONBLOCK, Exit::usage}.read_all();
} catch (const Error&) {
  return std::nullopt;
}

void save(const std::string& path, std::string_view text, Exit blame) {
  std::ofstream file{path};
  file << text;
  file.close();
  if (!file) throw io_error(blame, "write", path);
}

}  // namespace datastage
