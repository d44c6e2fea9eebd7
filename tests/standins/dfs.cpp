// A stand-in for DAOS's libdfs.so that keeps the real one's rules: positive errno returns, no inode numbers,
// hard links or holes, directories in parts and pages, and shared handles that die with their connection.
//
//   DFS_STANDIN_ROOT   holds a folder POOL/CONTAINER for each container
//   DFS_STANDIN_LOG    a file that gets the line "PID EVENT" for each event worth counting
//   DFS_STANDIN_FAIL   "CALL=ERRNO ...": those calls fail. With "CALL:NAME=ERRNO", only for that entry
//   DFS_STANDIN_SHRINK the name of a file that is cut in half just before it is read
//   DFS_STANDIN_MEET   "CALL=N": those calls wait, and time out, until N were in flight at once in a process
//
// A directory with a sibling "NAME.junction" stands for the container named in that file.

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <mutex>
#include <string>
#include <vector>

#include "datastage/source/daos/libdfs.hpp"

namespace datastage {

struct Dfs {
  std::string folder;
  std::string lease;  ///< A file that exists while the servers hold the connection.
  bool owner;
};

struct DfsObject {
  std::string path;
  struct stat opened;
  std::mutex mutex{};
  std::vector<std::vector<std::string>> parts{};
};

namespace {

constexpr std::uint32_t parts_per_directory = 7;
constexpr std::uint32_t names_per_page = 100;
constexpr std::uint32_t one_part_flag = 0x20;  // DIOF_TO_SPEC_GROUP

std::atomic<int> initialised{0};
std::atomic<int> objects_open{0};

std::string setting(const std::string& name) {
  const char* value = std::getenv(("DFS_STANDIN_" + name).c_str());
  return value != nullptr ? value : "";
}

/// The number after `key` in the setting "KEY=NUMBER ...", or 0.
int number_in(const std::string& name, const std::string& key) {
  const std::string text = " " + setting(name);
  const std::size_t at = text.find(" " + key + "=");
  return at == std::string::npos ? 0 : std::stoi(text.substr(at + key.size() + 2));
}

void log_event(const std::string& event) {
  std::ofstream{setting("LOG"), std::ios::app} << std::to_string(getpid()) + " " + event + "\n";
}

std::string last_name(const std::string& path) { return path.substr(path.rfind('/') + 1); }

bool others_arrive(const std::string& call) {
  static std::mutex mutex;
  static std::condition_variable arrival;
  static int arrived = 0;
  const int wanted = number_in("MEET", call);
  if (wanted == 0) return true;
  std::unique_lock lock{mutex};
  ++arrived;
  arrival.notify_all();
  if (arrival.wait_for(lock, std::chrono::seconds{20}, [&] { return arrived >= wanted; })) return true;
  --arrived;
  return false;
}

/// What a request to the servers fails with, or 0.
int request(const Dfs* dfs, const std::string& call, const std::string& path = "") {
  if (dfs != nullptr && access(dfs->lease.c_str(), F_OK) < 0) return EINVAL;  // DER_NO_HDL
  if (!others_arrive(call)) return ETIMEDOUT;
  return std::max(number_in("FAIL", call), number_in("FAIL", call + ":" + last_name(path)));
}

struct stat as_dfs_shows(const struct stat& local) {
  struct stat shown {};
  shown.st_mode = local.st_mode;
  shown.st_nlink = 1;
  shown.st_size = local.st_size;
  shown.st_blocks = S_ISREG(local.st_mode) ? (local.st_size + 511) / 512 : 0;
  shown.st_mtim = local.st_mtim;
  shown.st_ctim = local.st_ctim;
  return shown;
}

int open_object(const std::string& path, DfsObject** object, mode_t* mode, struct stat* status) {
  struct stat local {};
  if (lstat(path.c_str(), &local) < 0) return errno;
  if (!S_ISREG(local.st_mode) && !S_ISDIR(local.st_mode) && !S_ISLNK(local.st_mode)) return EINVAL;
  *object = new DfsObject{path, local};
  ++objects_open;
  if (mode != nullptr) *mode = local.st_mode;
  if (status != nullptr) *status = as_dfs_shows(local);
  return 0;
}

std::vector<std::vector<std::string>> names_by_part(const std::string& path) {
  std::vector<std::vector<std::string>> parts(parts_per_directory);
  const Handle<DIR, closedir> stream{opendir(path.c_str())};
  while (const dirent* entry = stream ? readdir(stream.get()) : nullptr) {
    const std::string name = entry->d_name;
    if (name == "." || name == ".." || name.ends_with(".junction")) continue;
    parts[std::hash<std::string>{}(name) % parts.size()].push_back(name);
  }
  return parts;
}

}  // namespace

int dfs_init() {
  const int code = request(nullptr, "init");
  if (code == 0) ++initialised;
  return code;
}

int dfs_fini() {
  if (initialised == 0) return EINVAL;
  if (--initialised == 0) log_event(objects_open == 0 ? "fini" : "leak");
  return request(nullptr, "fini");
}

int dfs_connect(const char* pool, const char* /*system*/, const char* container, int flags,
                DfsAttributes* /*attributes*/, Dfs** dfs) {
  log_event("connect");
  if (initialised == 0) return EACCES;
  if (flags != O_RDONLY) return EPERM;
  if (const int code = request(nullptr, "connect")) return code;
  const std::string folder = setting("ROOT") + "/" + pool + "/" + container + "/.";
  if (access(folder.c_str(), F_OK) < 0) return ENOENT;
  std::string lease = setting("ROOT") + "/lease.XXXXXX";
  close(mkstemp(lease.data()));
  *dfs = new Dfs{folder, lease, true};
  return 0;
}

int dfs_disconnect(Dfs* dfs) {
  if (dfs->owner) unlink(dfs->lease.c_str());
  delete dfs;
  return request(nullptr, "disconnect");
}

int dfs_local2global_all(Dfs* dfs, DaosBuffer* global) {
  const std::string bytes = dfs->folder + '\0' + dfs->lease;
  if (global->data == nullptr || global->capacity < bytes.size()) {
    global->capacity = bytes.size();
    return global->data == nullptr ? 0 : ENOBUFS;
  }
  global->length = bytes.copy(static_cast<char*>(global->data), bytes.size());
  return 0;
}

int dfs_global2local_all(int /*flags*/, DaosBuffer global, Dfs** dfs) {
  log_event("join");
  if (initialised == 0) return EACCES;
  if (global.data == nullptr || global.capacity < global.length) return EINVAL;
  if (const int code = request(nullptr, "join")) return code;
  const std::string bytes{static_cast<char*>(global.data), global.length};
  const std::size_t separator = bytes.find('\0');
  if (separator == std::string::npos) return EINVAL;
  *dfs = new Dfs{bytes.substr(0, separator), bytes.substr(separator + 1), false};
  return 0;
}

int dfs_lookup(Dfs* dfs, const char* path, int /*flags*/, DfsObject** object, mode_t* mode,
               struct stat* status) {
  return std::strcmp(path, "/") == 0 ? open_object(dfs->folder, object, mode, status) : ENOTSUP;
}

int dfs_lookup_rel(Dfs* dfs, DfsObject* parent, const char* name, int flags, DfsObject** object, mode_t* mode,
                   struct stat* status) {
  const std::string text = name;
  if (!S_ISDIR(parent->opened.st_mode)) return ENOTDIR;
  if (text.empty() || text.size() > NAME_MAX || text.find('/') != std::string::npos) return EINVAL;
  if (flags != (O_RDONLY | O_NOFOLLOW)) return ENOTSUP;
  if (const int code = request(dfs, "lookup", text)) return code;
  if (text == "." || text == "..") return ENOENT;
  log_event("lookup " + text);
  return open_object(parent->path + "/" + text, object, mode, status);
}

int dfs_release(DfsObject* object) {
  delete object;
  --objects_open;
  return request(nullptr, "release");
}

int dfs_ostat(Dfs* dfs, DfsObject* object, struct stat* status) {
  if (const int code = request(dfs, "ostat", object->path)) return code;
  struct stat local {};
  if (lstat(object->path.c_str(), &local) < 0 || local.st_ino != object->opened.st_ino) return ENOENT;
  *status = as_dfs_shows(local);
  return 0;
}

int dfs_getxattr(Dfs* dfs, DfsObject* object, const char* name, void* value, std::uint64_t* size) {
  if (const int code = request(dfs, "getxattr", object->path)) return code;
  std::ifstream junction{object->path + ".junction"};
  if (!junction || std::strcmp(name, "user.daos") != 0) return ENODATA;
  *size = junction.read(static_cast<char*>(value), static_cast<std::streamsize>(*size)).gcount();
  return 0;
}

int dfs_obj2id(DfsObject* object, DaosObjectId* id) {
  constexpr std::uint64_t layout_bits = 0x0001'0001ULL << 32U;
  *id = {.low = object->opened.st_ino >> 4U, .high = layout_bits | (object->opened.st_ino & 15U)};
  return 0;
}

int dfs_get_symlink_value(DfsObject* link, char* target, std::uint64_t* size) {
  if (!S_ISLNK(link->opened.st_mode)) return EINVAL;
  if (target != nullptr && *size > 0) {
    target[std::max(readlink(link->path.c_str(), target, *size - 1), 0L)] = 0;
  }
  *size = link->opened.st_size + 1;
  return 0;
}

int dfs_obj_anchor_split(DfsObject* directory, std::uint32_t* count, DaosAnchor* anchors) {
  if (!S_ISDIR(directory->opened.st_mode) || (*count != 0 && *count != parts_per_directory)) return EINVAL;
  *count = parts_per_directory;
  const std::scoped_lock lock{directory->mutex};
  directory->parts = names_by_part(directory->path);
  for (std::uint16_t part = 0; anchors != nullptr && part < *count; ++part) {
    anchors[part] = {.shard = part, .flags = one_part_flag};
  }
  return 0;
}

// Harsher than the real call, whose pages are full until the last: every third page here is empty.
int dfs_readdir(Dfs* dfs, DfsObject* directory, DaosAnchor* anchor, std::uint32_t* count, dirent* entries) {
  if (!S_ISDIR(directory->opened.st_mode)) return ENOTDIR;
  if (anchor->flags != one_part_flag) return ENOTSUP;
  if (const int code = request(dfs, "readdir", directory->path)) return code;
  const std::scoped_lock lock{directory->mutex};
  const auto& names = directory->parts.at(anchor->shard);
  std::uint64_t& next = anchor->sub_anchors;
  const std::uint32_t room = ++anchor->position[0] % 3 == 1 ? 0 : std::min(*count, names_per_page);
  for (*count = 0; *count < room && next < names.size(); ++*count) {
    std::memset(&entries[*count], 0xff, sizeof(dirent));  // Only d_name means anything.
    entries[*count].d_name[names[next++].copy(entries[*count].d_name, NAME_MAX)] = '\0';
  }
  anchor->type = next < names.size() ? 1 : DaosAnchor::end_type;
  return 0;
}

int dfs_read(Dfs* dfs, DfsObject* file, DaosBufferList* into, std::uint64_t offset, std::uint64_t* count,
             DaosEvent* event) {
  if (!S_ISREG(file->opened.st_mode) || into->count != 1 || event != nullptr) return EINVAL;
  if (const int code = request(dfs, "read", file->path)) return code;
  if (last_name(file->path) == setting("SHRINK") &&
      truncate(file->path.c_str(), file->opened.st_size / 2) < 0) {
    return errno;
  }
  // A file that was removed while open reads as empty.
  const int descriptor = open(file->path.c_str(), O_RDONLY | O_CLOEXEC);
  const DaosBuffer& buffer = into->buffers[0];
  *count = std::max(pread(descriptor, buffer.data, buffer.length, static_cast<off_t>(offset)), 0L);
  close(descriptor);
  log_event("read " + std::to_string(*count));
  return 0;
}

}  // namespace datastage
