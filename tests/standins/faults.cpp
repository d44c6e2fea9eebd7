// Injects faults into a rank that preloads it. FAULTS holds rules, one a line, such as
//
//   call=pread path=/source/ rank=1 after=3 times=1 do=EIO
//
//   call    functions, separated by commas; by default all those below that touch files
//   path    text that the file's path contains. For a call of MPI the path is "data" or "control"
//   rank    only this one
//   direct  1: only calls with O_DIRECT
//   after   matching calls to let pass first, counted in each rank
//   times   matching calls to act on; by default all
//   do      an errno's name, or an action of perform() or of the function itself
//   value   the action's argument
//
// FAULTS_LOG names a file that gets "PID RANK CALL ACTION BYTES PATH" for each action and each new process.
// The action "wait" lasts until there is a file of that name with ".go" added.

#include <arpa/inet.h>
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/magic.h>
#include <mntent.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <csignal>
#include <cstdarg>
#include <cstring>
#include <deque>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

namespace {

#define NEXT(function) reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function))
/// For functions that a sanitizer calls before it is ready.
#if __has_attribute(disable_sanitizer_instrumentation)
#define UNSANITIZED __attribute__((no_sanitize("address"), disable_sanitizer_instrumentation))
#else
#define UNSANITIZED __attribute__((no_sanitize("address", "thread")))
#endif

struct FaultRule {
  [[nodiscard]] std::string text(const char* key) const { return words.contains(key) ? words.at(key) : ""; }
  [[nodiscard]] long number(const char* key, long otherwise = 0) const {
    return words.contains(key) ? std::stol(words.at(key)) : otherwise;
  }

  std::map<std::string, std::string> words;
  std::atomic<long> matches{0};
};

std::string variable(const char* name) { return getenv(name) != nullptr ? getenv(name) : ""; }

std::string own_rank() {
  for (const char* name : {"OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"}) {
    if (getenv(name) != nullptr) return getenv(name);
  }
  return "0";
}

void log_fault(const std::string& call, const std::string& action, std::size_t bytes, std::string path) {
  std::ranges::replace(path, '\n', '?');
  std::ostringstream line;
  line << getpid() << ' ' << own_rank() << ' ' << call << ' ' << action << ' ' << bytes << ' ' << path
       << '\n';
  std::ofstream{variable("FAULTS_LOG"), std::ios::app} << line.str();
}

/// Null until the library is loaded: a sanitizer's own start-up comes here too.
std::deque<FaultRule>* const fault_rules = [] {
  auto* rules = new std::deque<FaultRule>;
  std::istringstream lines{variable("FAULTS")};
  for (std::string line; std::getline(lines, line);) {
    FaultRule rule;
    std::istringstream words{line};
    for (std::string key, value; std::getline(words >> std::ws, key, '=') >> value;) rule.words[key] = value;
    if (!rule.words.contains("rank") || rule.text("rank") == own_rank()) {
      rules->emplace_back().words = rule.words;
    }
  }
  log_fault("main", "start", 0, "-");
  return rules;
}();

/// Signals every rank of this job, itself last.
void signal_job(int number) {
  std::ifstream log{variable("FAULTS_LOG")};
  for (std::string line; std::getline(log, line);) {
    if (line.ends_with(" main start 0 -") && std::stoi(line) != getpid()) kill(std::stoi(line), number);
  }
  kill(getpid(), number);
}

bool touches_files(std::string_view call) {
  return !call.starts_with("MPI_") && call != "uname" && call != "setmntent" && call != "openat2";
}

/// One intercepted call, and what the rules make of it.
class FaultyCall {
 public:
  FaultyCall(const char* call, int descriptor, const char* name = "", std::size_t bytes = 0, int flags = 0) {
    if (fault_rules == nullptr) return;
    for (FaultRule& rule : *fault_rules) {
      const std::string calls = rule.text("call");
      if (calls.empty() ? !touches_files(call)
                        : (',' + calls + ',').find(',' + std::string{call} + ',') == std::string::npos) {
        continue;
      }
      if (path_.empty()) locate(descriptor, name);
      if (path_.find(rule.text("path")) == std::string::npos) continue;
      const bool direct = ((*name == '\0' ? fcntl(descriptor, F_GETFL) : flags) & O_DIRECT) != 0;
      if (rule.number("direct") == 1 && !direct) continue;
      const long turn = rule.matches++ - rule.number("after");
      if (turn < 0 || turn >= rule.number("times", LONG_MAX)) continue;
      log_fault(call, rule.text("do"), bytes, path_);
      perform(rule);
    }
  }

  /// Whether the call is to fail, with errno set.
  [[nodiscard]] bool fails() const {
    if (error_ != 0) errno = error_;
    return error_ != 0;
  }
  /// The rule, if one asks the function itself for this action.
  [[nodiscard]] const FaultRule* wants(const char* action) const {
    return wanted_.contains(action) ? wanted_.at(action) : nullptr;
  }

 private:
  void locate(int descriptor, const char* name) {
    std::error_code ignored;
    const std::string link = descriptor == AT_FDCWD ? "cwd" : "fd/" + std::to_string(descriptor);
    const auto base = std::filesystem::read_symlink("/proc/self/" + link, ignored);
    path_ = *name == '\0' ? base : base / name;
  }

  void perform(const FaultRule& rule) {
    const std::string action = rule.text("do");
    const int value = action == "redirect" ? 0 : static_cast<int>(rule.number("value"));
    if (action == "signal") kill(getpid(), value);
    if (action == "signal-job") signal_job(value);
    if (action == "delay") usleep(value * 1000);
    if (action == "truncate") syscall(SYS_truncate, path_.c_str(), value);
    while (action == "hang") pause();
    while (action == "wait" && !std::filesystem::exists(variable("FAULTS_LOG") + ".go")) usleep(1000);
    for (int code = 1; code <= EHWPOISON; ++code) {
      if (strerrorname_np(code) != nullptr && action == strerrorname_np(code)) error_ = code;
    }
    wanted_[action] = &rule;
  }

  std::string path_;
  int error_ = 0;
  std::map<std::string, const FaultRule*> wanted_;
};

/// "short" halves a transfer, "align" refuses one that is not aligned to `value`, and "busy" one that may not
/// block.
template <typename Buffer>
ssize_t faulty_transfer(const FaultyCall& call, ssize_t (*next)(int, Buffer, size_t, off_t), int file,
                        Buffer buffer, size_t bytes, off_t offset) {
  if (call.fails()) return -1;
  if (call.wants("busy") && (fcntl(file, F_GETFL) & O_NONBLOCK) != 0) return errno = EAGAIN, -1;
  const FaultRule* align = call.wants("align");
  if (align && offset == NEXT(lseek)(file, 0, SEEK_END)) align = nullptr;  // Lustre looks for the end first.
  if (align && (reinterpret_cast<std::uintptr_t>(buffer) | bytes | offset) % align->number("value") != 0) {
    return errno = EINVAL, -1;
  }
  return next(file, buffer, call.wants("short") ? (bytes + 1) / 2 : bytes, offset);
}

/// "whole-seconds" is a file system with a coarse clock.
std::array<timespec, 2> stored_times(const FaultyCall& call, const timespec* times) {
  std::array stored{times[0], times[1]};
  if (call.wants("whole-seconds") && stored[1].tv_nsec < UTIME_OMIT) stored[1].tv_nsec = 0;
  return stored;
}

/// The first byte that another rank adds to an all-gather, by the low bits of the request's handle.
std::map<std::uint32_t, char*> doomed_bytes;

void damage_if_doomed(std::uint32_t request) {
  if (const auto doomed = doomed_bytes.extract(request)) *doomed.mapped() ^= 1;
}

}  // namespace

#define MAY_FAIL(function, parameters, arguments, ...)                                 \
  int function parameters {                                                            \
    return FaultyCall{#function, __VA_ARGS__}.fails() ? -1 : NEXT(function) arguments; \
  }

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

MAY_FAIL(fsync, (int file), (file), file)
MAY_FAIL(syncfs, (int file) noexcept, (file), file)
MAY_FAIL(ftruncate, (int file, off_t size) noexcept, (file, size), file)
MAY_FAIL(fallocate, (int file, int mode, off_t at, off_t size), (file, mode, at, size), file)
MAY_FAIL(fchmod, (int file, mode_t mode) noexcept, (file, mode), file)
MAY_FAIL(posix_fadvise, (int file, off_t at, off_t size, int advice) noexcept, (file, at, size, advice), file)
MAY_FAIL(mkdirat, (int at, const char* name, mode_t mode) noexcept, (at, name, mode), at, name)
MAY_FAIL(unlinkat, (int at, const char* name, int flags) noexcept, (at, name, flags), at, name)
MAY_FAIL(symlinkat, (const char* text, int at, const char* name) noexcept, (text, at, name), at, name)
MAY_FAIL(fchownat, (int at, const char* name, uid_t owner, gid_t group, int flags) noexcept,
         (at, name, owner, group, flags), at, name)
MAY_FAIL(linkat, (int from, const char* old, int at, const char* name, int flags) noexcept,
         (from, old, at, name, flags), at, name)
MAY_FAIL(renameat, (int from, const char* old, int at, const char* name) noexcept, (from, old, at, name), at,
         name)
MAY_FAIL(renameat2, (int from, const char* old, int at, const char* name, unsigned flags) noexcept,
         (from, old, at, name, flags), at, name)

/// "redirect" opens the file `value` instead.
int openat(int at, const char* name, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = (flags & O_CREAT) != 0 ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  const FaultyCall call{"openat", at, name, 0, flags};
  if (const FaultRule* rule = call.wants("redirect")) {
    return NEXT(openat)(at, rule->text("value").c_str(), flags);
  }
  return call.fails() ? -1 : NEXT(openat)(at, name, flags, mode);
}

/// "flip" damages a bit of what was read.
ssize_t pread(int file, void* into, size_t bytes, off_t offset) {
  const FaultyCall call{"pread", file, "", bytes};
  const ssize_t count = faulty_transfer(call, NEXT(pread), file, into, bytes, offset);
  if (count > 0 && call.wants("flip")) *static_cast<char*>(into) ^= 1;
  return count;
}

ssize_t preadv(int file, const iovec* into, int count, off_t offset) {
  return FaultyCall{"preadv", file}.fails() ? -1 : NEXT(preadv)(file, into, count, offset);
}

ssize_t pwrite(int file, const void* from, size_t bytes, off_t offset) {
  return faulty_transfer({"pwrite", file, "", bytes}, NEXT(pwrite), file, from, bytes, offset);
}

/// The call is "fstat" for an open file and "fstatat" for a name. "larger", "smaller" and "newer" show this
/// rank another version of a file, and "stale" does so unless the call passes the cache. "whole-seconds" is a
/// coarse clock, "blocks" reports `value` blocks, and "renumber" is a mount with other inode numbers.
int statx(int at, const char* name, int flags, unsigned fields, struct statx* status) noexcept {
  const FaultyCall call{*name == '\0' ? "fstat" : "fstatat", at, name};
  if (call.fails() || NEXT(statx)(at, name, flags, fields, status) < 0) return -1;
  if (call.wants("larger")) ++status->stx_size;
  if (call.wants("smaller")) --status->stx_size;
  if (call.wants("newer")) ++status->stx_mtime.tv_sec;
  if (call.wants("whole-seconds")) status->stx_mtime.tv_nsec = status->stx_ctime.tv_nsec = 0;
  if (call.wants("stale") && (flags & AT_STATX_FORCE_SYNC) == 0) --status->stx_mtime.tv_sec;
  if (const FaultRule* rule = call.wants("blocks")) status->stx_blocks = rule->number("value");
  if (call.wants("renumber")) ++status->stx_ino;
  return 0;
}

/// "empty" is a directory on which nothing is mounted.
ssize_t getdents64(int file, void* into, size_t bytes) noexcept {
  const FaultyCall call{"getdents64", file};
  if (call.fails()) return -1;
  return call.wants("empty") ? 0 : NEXT(getdents64)(file, into, bytes);
}

off_t lseek(int file, off_t offset, int whence) noexcept {
  const bool seeks_data = whence == SEEK_DATA;
  return seeks_data && FaultyCall{"lseek", file}.fails() ? -1 : NEXT(lseek)(file, offset, whence);
}

/// "free-bytes" and "free-inodes" report `value`; "tmpfs" and "ext4" report those types.
int fstatfs(int file, struct statfs* facts) noexcept {
  const FaultyCall call{"fstatfs", file};
  if (call.fails() || NEXT(fstatfs)(file, facts) < 0) return -1;
  if (const FaultRule* rule = call.wants("free-bytes")) {
    facts->f_bavail = rule->number("value") / facts->f_frsize;
  }
  if (const FaultRule* rule = call.wants("free-inodes")) {
    facts->f_files = facts->f_ffree = rule->number("value");
  }
  if (call.wants("tmpfs")) facts->f_type = TMPFS_MAGIC;
  if (call.wants("ext4")) facts->f_type = EXT4_SUPER_MAGIC;
  return 0;
}

/// "redirect" reads the table of mounts from the file `value`.
FILE* setmntent(const char* path, const char* mode) noexcept {
  const FaultyCall call{"setmntent", -1, path};
  const FaultRule* rule = call.wants("redirect");
  return NEXT(setmntent)(rule != nullptr ? rule->text("value").c_str() : path, mode);
}

/// The kernel is a recent one on any host, so that writes go through pwrite(). "old" makes it Linux 5.14.
int uname(utsname* system) noexcept {
  const int result = NEXT(uname)(system);
  const std::string_view release = FaultyCall{"uname", -1}.wants("old") ? "5.14.0-427.el9" : "6.12.0";
  system->release[release.copy(system->release, release.size())] = '\0';
  return result;
}

/// FAULTS_PAGE_BYTES sets the size of a page.
UNSANITIZED long sysconf(int name) noexcept {
  const char* bytes = name == _SC_PAGESIZE && fault_rules != nullptr ? getenv("FAULTS_PAGE_BYTES") : nullptr;
  return bytes != nullptr ? std::atol(bytes) : __sysconf(name);
}

/// For the calls "openat2" and "io_submit", which have no wrappers.
UNSANITIZED long syscall(long number, ...) noexcept {
  std::array<void*, 6> words{};
  va_list rest;
  va_start(rest, number);
  for (void*& word : words) word = va_arg(rest, void*);
  va_end(rest);
  if (number == SYS_openat2 && FaultyCall{"openat2", AT_FDCWD, static_cast<char*>(words[1])}.fails())
    return -1;
  if (number == SYS_io_submit) {
    const iocb& write = **static_cast<iocb**>(words[2]);
    if (FaultyCall{"io_submit", static_cast<int>(write.aio_fildes), "", write.aio_nbytes}.fails()) return -1;
  }
  return NEXT(syscall)(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

int futimens(int file, const timespec times[2]) noexcept {
  const FaultyCall call{"futimens", file};
  return call.fails() ? -1 : NEXT(futimens)(file, stored_times(call, times).data());
}

int utimensat(int at, const char* name, const timespec times[2], int flags) noexcept {
  const FaultyCall call{"utimensat", at, name};
  return call.fails() ? -1 : NEXT(utimensat)(at, name, stored_times(call, times).data(), flags);
}

/// The path is the IPv4 address.
int connect(int socket, const sockaddr* address, socklen_t length) {
  std::array<char, INET_ADDRSTRLEN> text{};
  if (address->sa_family == AF_INET) {
    inet_ntop(AF_INET, &reinterpret_cast<const sockaddr_in*>(address)->sin_addr, text.data(), text.size());
  }
  if (text.front() != '\0' && FaultyCall{"connect", -1, text.data()}.fails()) return -1;
  return NEXT(connect)(socket, address, length);
}

// MPI's handles are pointers or ints. Either travels in one register or stack slot, so void* serves every
// MPI.
int MPI_Comm_rank(void* comm, int* rank);
int MPI_Comm_size(void* comm, int* size);
int MPI_Type_size(void* type, int* bytes);

int MPI_Init_thread(int* argc, char*** argv, int required, int* provided) {
  const FaultyCall call{"MPI_Init_thread", -1};
  return NEXT(MPI_Init_thread)(argc, argv, required, provided);
}

int MPI_Finalize() {
  const FaultyCall call{"MPI_Finalize", -1};
  return NEXT(MPI_Finalize)();
}

/// "flip" damages a bit of what this rank receives.
int MPI_Iallgatherv(const void* from, int count, void* from_type, char* into, const int* counts,
                    const int* offsets, void* type, void* comm, std::uint32_t* request) {
  int rank = 0;
  int size = 0;
  int unit = 0;
  NEXT(MPI_Comm_rank)(comm, &rank);
  NEXT(MPI_Comm_size)(comm, &size);
  NEXT(MPI_Type_size)(type, &unit);
  const auto largest_bytes = static_cast<std::size_t>(*std::max_element(counts, counts + size)) * unit;
  const FaultyCall call{"MPI_Iallgatherv", -1, "data", largest_bytes};
  const int result =
      NEXT(MPI_Iallgatherv)(from, count, from_type, into, counts, offsets, type, comm, request);
  for (int peer = 0; peer < size && call.wants("flip"); ++peer) {
    if (peer != rank && counts[peer] > 0) {
      doomed_bytes[*request] = into + std::ptrdiff_t{offsets[peer]} * unit;
    }
  }
  return result;
}

/// Sees data, and control messages that are long enough to hold entries. "flip" damages a bit of one.
int MPI_Irecv(char* into, int count, void* type, int source, int tag, void* comm, std::uint32_t* request) {
  int unit = 0;
  NEXT(MPI_Type_size)(type, &unit);
  const int result = NEXT(MPI_Irecv)(into, count, type, source, tag, comm, request);
  if (unit == 1 && count <= 4096) return result;
  const FaultyCall call{"MPI_Irecv", -1, unit == 1 ? "control" : "data"};
  if (call.wants("flip") != nullptr) doomed_bytes[*request] = into;
  return result;
}

int MPI_Test(std::uint32_t* request, int* complete, void* status) {
  static const auto next = NEXT(MPI_Test);
  const std::uint32_t handle = *request;
  const int result = next(request, complete, status);
  if (*complete != 0) damage_if_doomed(handle);
  return result;
}

int MPI_Testall(int count, std::uint32_t* requests, int* complete, void* statuses) {
  static const auto next = NEXT(MPI_Testall);
  const std::uint32_t first = count > 0 ? *requests : 0;
  const int result = next(count, requests, complete, statuses);
  if (*complete != 0) damage_if_doomed(first);
  return result;
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
