#include "datastage/sys/file.hpp"

#include <dirent.h>
#include <fmt/core.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <memory>
#include <tuple>

#include "datastage/sys/path.hpp"

namespace datastage {
namespace {

Timestamp timestamp_from(const statx_timestamp& raw) { return {raw.tv_sec, raw.tv_nsec}; }

Status status_from(const struct statx& raw) {
  constexpr std::uint64_t mount_root = 0x2000;  // STATX_ATTR_MOUNT_ROOT, which older headers lack.
  return {.kind = kind_of(raw.stx_mode),
          .is_mount_point = (raw.stx_attributes & mount_root) != 0,
          .mode = static_cast<std::uint16_t>(raw.stx_mode & ALLPERMS),
          .owner = raw.stx_uid,
          .group = raw.stx_gid,
          .size = raw.stx_size,
          .allocated_bytes = raw.stx_blocks * S_BLKSIZE,
          .names = raw.stx_nlink,
          .device = makedev(raw.stx_dev_major, raw.stx_dev_minor),
          .inode = raw.stx_ino,
          .mtime = timestamp_from(raw.stx_mtime),
          .ctime = timestamp_from(raw.stx_ctime),
          .birth = (raw.stx_mask & STATX_BTIME) != 0 ? timestamp_from(raw.stx_btime) : Timestamp{}};
}

int sync_flag(Attributes attributes) { return attributes == Attributes::fresh ? AT_STATX_FORCE_SYNC : 0; }

}  // namespace

File::File(const std::string& path, int flags, Exit blame, mode_t mode)
    : File{working_directory(blame), path, flags, mode} {}

File::File(const File& directory, const std::string& name, int flags, mode_t mode, std::string shown)
    : blame_{directory.blame_}, path_{shown.empty() ? directory.path_of(name) : std::move(shown)} {
  open(directory, name, flags, mode);
}

File File::working_directory(Exit blame) {
  File directory;
  directory.descriptor_ = AT_FDCWD;
  directory.blame_ = blame;
  return directory;
}

File File::standard_output() {
  File output;
  output.descriptor_ = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
  output.blame_ = Exit::usage;
  output.path_ = "standard output";
  return output;
}

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(direct_, other.direct_);
  std::swap(blame_, other.blame_);
  std::swap(path_, other.path_);
  return *this;
}

File::~File() {
  if (!*this) return;
  const Activity activity{"close", path_, {}, blame_};
  ::close(descriptor_);
}

void File::open(const File& directory, const std::string& name, int flags, mode_t mode) {
  const std::string_view operation = (flags & O_CREAT) != 0 ? "create" : "open";
  const std::int64_t result = attempt(operation, {}, [&](int /*own*/) {
    return openat(directory.descriptor_, name.c_str(), flags | O_CLOEXEC, mode);
  });
  if (result == -EWOULDBLOCK && (flags & O_NONBLOCK) != 0) {
    return open(directory, name, flags & ~O_NONBLOCK, mode);
  }
  direct_ = (flags & O_DIRECT) != 0;
  if (result == -EINVAL && direct_) {
    open(directory, name, flags & ~O_DIRECT, mode);
    stop_direct_io();
    return;
  }
  descriptor_ = static_cast<int>(checked(result, operation));
}

std::string File::path_of(std::string_view name) const { return entry_path(path_, name); }

std::int64_t File::checked(std::int64_t result, std::string_view operation, std::string_view name) const {
  if (result < 0) throw io_error(blame_, operation, path_of(name), static_cast<int>(-result));
  return result;
}

void File::stop_direct_io() const {
  call("stop direct I/O on", {},
       [](int file) { return fcntl(file, F_SETFL, fcntl(file, F_GETFL) & ~O_DIRECT); });
  // Read-ahead would fetch other nodes' parts.
  attempt("advise on", {}, [](int file) { return posix_fadvise(file, 0, 0, POSIX_FADV_RANDOM); });
}

void File::make_blocking() const {
  const int off = 0;
  call("open", {}, [&](int file) { return ioctl(file, FIONBIO, &off); });
}

void File::use_cache_if_full() {
  constexpr long cachestat = 451;  // On every architecture, from Linux 6.5. The C library has no wrapper.
  const std::array<std::uint64_t, 2> whole_file{};
  std::array<std::uint64_t, 5> pages{};
  attempt("stat", {}, [&](int file) { return syscall(cachestat, file, whole_file.data(), pages.data(), 0); });
  const std::uint64_t cached_bytes = pages[0] * getpagesize();
  // Fresh attributes make a network file system drop the pages of an older version.
  if (!direct_ || cached_bytes == 0 || cached_bytes < status(Attributes::fresh).size) return;
  direct_ = false;
  stop_direct_io();
}

std::size_t File::transfer(std::string_view operation, const std::function<ssize_t(int)>& system_call) const {
  const std::int64_t result = attempt(operation, {}, system_call);
  if (result != -EINVAL || !direct_) return checked(result, operation);
  stop_direct_io();
  return call(operation, {}, system_call);
}

std::size_t File::read(std::span<std::byte> into, std::uint64_t offset) const {
  std::size_t done = 0;
  for (std::size_t count = 1; count > 0 && done < into.size(); done += count) {
    count = transfer("read", [&](int file) {
      return pread(file, &into[done], into.size() - done, static_cast<off_t>(offset + done));
    });
  }
  return done;
}

std::string File::read_all() const {
  std::string text;
  std::array<char, 16384> buffer{};
  const auto read_some = [&](int file) { return ::read(file, buffer.data(), buffer.size()); };
  while (const std::size_t count = transfer("read", read_some)) text.append(buffer.data(), count);
  return text;
}

bool File::ends_at(std::uint64_t offset) const {
  const std::size_t bytes = direct_ ? page_bytes : 1;
  std::vector<std::byte> room(2 * bytes);
  void* start = room.data();
  std::size_t room_bytes = room.size();
  const iovec into{std::align(bytes, bytes, start, room_bytes), bytes};
  const std::uint64_t before = offset % bytes;
  const auto read_page = [&](int file) {
    return preadv(file, &into, 1, static_cast<off_t>(offset - before));
  };
  return transfer("read", read_page) <= before;
}

void File::write(std::span<const std::byte> bytes, std::uint64_t offset) const {
  for (std::size_t done = 0; done < bytes.size();) {
    const std::size_t count = transfer("write", [&](int file) {
      return pwrite(file, &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    });
    if (count == 0) throw io_error(blame_, "write", path_, ENOSPC);
    done += count;
  }
}

// A slow reader of a pipe is not a hang, so each call writes little.
void File::append(std::string_view text) const {
  while (!text.empty()) {
    const std::size_t part = std::min<std::size_t>(text.size(), PIPE_BUF);
    text.remove_prefix(call("write to", {}, [&](int file) { return ::write(file, text.data(), part); }));
  }
}

void File::sync() const { call(Activity::sync, {}, fsync); }

std::int64_t File::stat(const std::string& name, int flags, Status& status) const {
  // Asking for the access time would cost a request after each read.
  constexpr unsigned fields = (STATX_BASIC_STATS | STATX_BTIME) & ~STATX_ATIME;
  struct statx raw {};
  const std::int64_t result =
      attempt("stat", name, [&](int at) { return statx(at, name.c_str(), flags, fields, &raw); });
  status = status_from(raw);
  return result;
}

Status File::status(Attributes attributes) const {
  Status status;
  checked(stat("", AT_EMPTY_PATH | sync_flag(attributes), status), "stat");
  return status;
}

std::optional<Status> File::status_of(const std::string& name, Attributes attributes) const {
  Status status;
  const std::int64_t result = stat(name, AT_SYMLINK_NOFOLLOW | sync_flag(attributes), status);
  if (result == -ENOENT) return std::nullopt;
  checked(result, "stat", name);
  return status;
}

std::optional<Status> File::target_of(const std::string& name) const {
  Status status;
  const std::int64_t result = stat(name, 0, status);
  if (is_out_of_reach(static_cast<int>(-result))) return std::nullopt;
  checked(result, "stat", name);
  return status;
}

std::optional<bool> File::has_cached(const std::string& name) const {
  // Both are the same on every architecture, from Linux 5.12. Older headers lack them.
  constexpr long openat2 = 437;
  constexpr std::uint64_t resolve_cached = 0x20;
  const std::array<std::uint64_t, 3> how{O_PATH | O_NOFOLLOW | O_CLOEXEC, 0, resolve_cached};
  const auto look_up = [&](int at) {
    const long entry = syscall(openat2, at, name.c_str(), how.data(), sizeof how);
    return entry < 0 ? -1 : ::close(static_cast<int>(entry));
  };
  const std::int64_t result = attempt("stat", name, look_up);
  if (result != 0 && result != -EAGAIN) return std::nullopt;
  return result == 0;
}

struct statfs File::file_system() const {
  struct statfs facts {};
  call("stat the file system of", {}, [&](int file) { return fstatfs(file, &facts); });
  return facts;
}

std::string File::acl_of(const std::string& name) const {
  // Before Linux 6.13, no call takes both a directory's descriptor and an attribute's name.
  const std::string path = *this ? fmt::format("/proc/self/fd/{}/{}", descriptor_, name) : name;
  std::string acl;
  const auto fetch = [&](int /*at*/) {
    return lgetxattr(path.c_str(), "system.posix_acl_access", acl.data(), acl.size());
  };
  const std::int64_t size = attempt("read the ACL of", name, fetch);
  if (size == -ENODATA || size == -EOPNOTSUPP) return acl;
  acl.resize(checked(size, "read the ACL of", name));
  acl.resize(call("read the ACL of", name, fetch));
  return acl;
}

std::vector<Range> File::data_ranges(std::uint64_t size) const {
  const auto seek = [&](std::uint64_t from, int what) {
    return attempt("seek in", {}, [&](int file) { return lseek(file, static_cast<off_t>(from), what); });
  };
  std::vector<Range> ranges;
  for (std::uint64_t at = 0; at < size; at = ranges.back().end) {
    const std::int64_t begin = seek(at, SEEK_DATA);
    if (begin == -ENXIO || std::cmp_greater_equal(begin, size)) break;
    const std::int64_t end = begin < 0 ? begin : seek(begin, SEEK_HOLE);
    if (end <= begin) return {{0, size}};
    ranges.push_back({static_cast<std::uint64_t>(begin), std::min<std::uint64_t>(end, size)});
  }
  return ranges;
}

void File::close() {
  const int descriptor = std::exchange(descriptor_, -1);
  // Linux frees the descriptor even if the call is interrupted.
  call("close", {}, [&](int /*own*/) { return ::close(descriptor) < 0 && errno != EINTR ? -1 : 0; });
}

std::string File::read_link(const std::string& name) const {
  std::array<char, PATH_MAX> text;
  const std::int64_t length = call(
      "read the link", name, [&](int at) { return readlinkat(at, name.c_str(), text.data(), text.size()); });
  return {text.data(), static_cast<std::size_t>(length)};
}

void File::list(const std::function<void(std::string_view)>& visit) const {
  File stream;
  stream.blame_ = blame_;
  stream.path_ = path_;
  stream.descriptor_ = static_cast<int>(
      call("list", {}, [](int at) { return openat(at, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC); }));
  std::vector<std::uint64_t> buffer(4096);  // Of words, so that the records are aligned.
  const auto read_some = [&](int file) {
    return getdents64(file, buffer.data(), std::span{buffer}.size_bytes());
  };
  while (const std::int64_t bytes = stream.call("list", {}, read_some)) {
    for (std::int64_t at = 0; at < bytes;) {
      const char* const record = reinterpret_cast<const char*>(buffer.data()) + at;
      const std::string_view name = record + offsetof(dirent64, d_name);
      if (is_proper_name(name)) visit(name);
      at += reinterpret_cast<const dirent64*>(record)->d_reclen;
    }
  }
}

std::vector<std::string> File::names() const {
  std::vector<std::string> found;
  list([&](std::string_view name) { found.emplace_back(name); });
  return found;
}

bool File::has_names() const {
  struct Found {};
  try {
    list([](std::string_view /*name*/) { throw Found{}; });
  } catch (const Found&) {
    return true;
  }
  return false;
}

std::optional<std::string> try_read(const std::string& path) try {
  return File{path, O_RDONLY | O_NONBLOCK, Exit::usage}.read_all();
} catch (const Error&) {
  return std::nullopt;
}

void save(const std::string& path, std::string_view text, Exit blame) {
  File file{path, O_WRONLY | O_CREAT | O_TRUNC, blame, DEFFILEMODE};
  file.append(text);
  file.close();
}

void print(std::string_view text) { File::standard_output().append(text); }

}  // namespace datastage
