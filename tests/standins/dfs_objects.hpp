#pragma once

// The objects and arrays of the stand-in for DAOS, in version 3 of the layout. Only dfs.cpp includes this.

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <cstring>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "datastage/sys/pack.hpp"
#include "dfs_client.hpp"

// NOLINTBEGIN(misc-definitions-in-headers)
namespace datastage {
namespace {

struct Object {
  const Dfs& dfs;
  std::string path;  ///< Empty for the superblock.
  ino_t inode;
};

constexpr std::uint64_t class_bits = 0x0001'0001ULL << 32U;
constexpr DaosObjectId superblock_id{0, class_bits};
constexpr DaosObjectId root_id{0, class_bits | 1U};
constexpr std::uint64_t chunk_bytes = 4096;
constexpr std::uint64_t nanoseconds_per_second = 1'000'000'000;
constexpr std::uint32_t parts_per_directory = 7;
constexpr std::uint32_t names_per_page = 100;
constexpr std::uint32_t one_part_flag = 0x20;  // DIOF_TO_SPEC_GROUP

std::mutex paths_mutex;
std::map<ino_t, std::string> paths_by_inode;  ///< Of the entries that this process has looked up.

std::uint64_t epoch_of(timespec time) { return time.tv_sec * nanoseconds_per_second + time.tv_nsec; }

/// Every change in the folder counts as a write to the object. The stored times are those of its creation,
/// unless the mtime has been set.
std::string stored_inode(const std::string& path, const struct stat& local) {
  const std::scoped_lock lock{paths_mutex};
  paths_by_inode[local.st_ino] = path;
  const bool is_link = S_ISLNK(local.st_mode);
  const bool has_set_mtime = is_link || epoch_of(local.st_mtim) != epoch_of(local.st_ctim);
  const timespec created{1, 0};
  const timespec mtime = has_set_mtime ? local.st_mtim : created;
  const timespec ctime = is_link ? local.st_ctim : created;
  const DaosObjectId id{local.st_ino, class_bits};
  const std::uint64_t own_chunk_bytes = 0;
  const std::uint32_t object_class = 0;
  return packed(local.st_mode, id, mtime.tv_sec, ctime.tv_sec, own_chunk_bytes, object_class, mtime.tv_nsec,
                ctime.tv_nsec, local.st_uid, local.st_gid, is_link ? local.st_size : 0,
                has_set_mtime ? epoch_of(local.st_ctim) : 0);
}

/// The attribute keys below the name of an entry, if it exists.
std::optional<std::map<std::string, std::string>> values_of(const std::string& path) {
  struct stat local {};
  if (lstat(path.c_str(), &local) < 0) return std::nullopt;
  std::map<std::string, std::string> values{{"DFS_INODE", stored_inode(path, local)}};
  if (S_ISLNK(local.st_mode)) values["DFS_SLINK"] = std::filesystem::read_symlink(path);
  if (std::string other; std::ifstream{path + ".junction"} >> other) values["x:user.daos"] = other + '\0';
  return values;
}

std::optional<std::map<std::string, std::string>> values_below(const Object& object,
                                                               const std::string& name) {
  if (!object.path.empty()) {
    log_event("lookup " + name);
    return name == "." || name == ".." ? std::nullopt : values_of(object.path + "/" + name);
  }
  if (name == "/") return values_of(object.dfs.folder);
  if (name != "DFS_SB_METADATA") return std::nullopt;
  const auto version =
      static_cast<std::uint16_t>(setting("LAYOUT").empty() ? 3 : std::stoi(setting("LAYOUT")));
  return {{{"DFS_LAYOUT_VERSION", packed(version)}, {"DFS_CHUNK_SIZE", packed(chunk_bytes)}}};
}

/// An object whose entry has been removed or replaced is empty.
DaosArrayStatus query(const Object& object) {
  log_event("query " + last_name(object.path));
  struct stat local {};
  if (lstat(object.path.c_str(), &local) < 0 || local.st_ino != object.inode) return {};
  return {static_cast<std::uint64_t>(local.st_size), epoch_of(local.st_ctim)};
}

std::vector<std::string> names_in_part(const std::string& path, std::uint32_t part) {
  std::vector<std::string> names;
  std::error_code removed;
  for (const auto& entry : std::filesystem::directory_iterator{path, removed}) {
    const std::string name = entry.path().filename();
    if (std::hash<std::string>{}(name) % parts_per_directory == part && !name.ends_with(".junction")) {
      names.push_back(name);
    }
  }
  std::ranges::sort(names);
  return names;
}

std::string text_of(const DaosBuffer& buffer) { return {static_cast<char*>(buffer.data), buffer.length}; }

}  // namespace

int daos_cont_query(DaosHandle container, DaosContainerInfo* /*info*/, DaosProperties* properties,
                    DaosEvent* event) {
  static std::array<DaosObjectId, 4> roots{superblock_id, root_id};
  return submit(behind<Dfs>(container), event, "properties", "", [=] {
    if (properties->entries->type != DaosProperty::roots) return daos_invalid;
    properties->entries->value = roots.data();
    return 0;
  });
}

int daos_obj_open(DaosHandle container, DaosObjectId id, unsigned mode, DaosHandle* object,
                  DaosEvent* event) {
  if (mode != daos_read_only || event != nullptr) return daos_invalid;
  const Dfs& dfs = behind<Dfs>(container);
  const std::scoped_lock lock{paths_mutex};
  const std::string reserved_path = id.high == root_id.high ? dfs.folder : "";
  *object = handle_of(new Object{dfs, id.low == 0 ? reserved_path : paths_by_inode.at(id.low), id.low});
  ++handles_open;
  return 0;
}

int daos_obj_close(DaosHandle object, DaosEvent* /*event*/) {
  delete &behind<Object>(object);
  --handles_open;
  return injected_failure("close");
}

int daos_obj_fetch(DaosHandle object, DaosHandle /*transaction*/, std::uint64_t flags, DaosBuffer* key,
                   unsigned count, DaosFetch* fetches, DaosBufferList* into, DaosExtentMap* /*maps*/,
                   DaosEvent* event) {
  const Object& parent = behind<Object>(object);
  return submit(
      parent.dfs, event, parent.path.empty() ? "superblock" : "lookup", text_of(*key), [=, &parent] {
        auto values = values_below(parent, text_of(*key));
        if (!values && flags == daos_key_must_exist) return daos_no_such_entity;
        for (unsigned at = 0; at < count; ++at) {
          const std::string name = text_of(fetches[at].key);
          const std::string value = values ? (*values)[name] : "";
          const bool is_array = fetches[at].type == DaosFetch::array;
          if (is_array != (name == "DFS_INODE") || value.size() > into[at].buffers->capacity)
            return daos_invalid;
          into[at].buffers->length = value.copy(static_cast<char*>(into[at].buffers->data), value.size());
          into[at].count_out = value.empty() ? 0 : 1;
          fetches[at].record_bytes = is_array ? into[at].count_out : value.size();
        }
        return 0;
      });
}

int daos_obj_query_max_epoch(DaosHandle object, DaosHandle /*transaction*/, std::uint64_t* epoch,
                             DaosEvent* event) {
  const Object& directory = behind<Object>(object);
  return submit(directory.dfs, event, "stat", directory.path, [=, &directory] {
    *epoch = query(directory).last_write;
    return 0;
  });
}

int daos_obj_anchor_split(DaosHandle /*object*/, std::uint32_t* count, DaosAnchor* anchors) {
  if (*count != 0 && *count != parts_per_directory) return daos_invalid;
  *count = parts_per_directory;
  for (std::uint16_t part = 0; anchors != nullptr && part < *count; ++part) {
    anchors[part] = {.shard = part, .flags = one_part_flag};
  }
  return 0;
}

// Every third page is empty. The names follow each other without a separator.
int daos_obj_list_dkey(DaosHandle object, DaosHandle /*transaction*/, std::uint32_t* count,
                       DaosListedKey* keys, DaosBufferList* into, DaosAnchor* anchor, DaosEvent* event) {
  const Object& directory = behind<Object>(object);
  if (anchor->flags != one_part_flag) return daos_invalid;
  return submit(directory.dfs, event, "list", directory.path, [=, &directory] {
    const std::vector<std::string> names = names_in_part(directory.path, anchor->shard);
    std::uint64_t& next = anchor->sub_anchors;
    const std::uint32_t room = ++anchor->position[0] % 3 == 1 ? 0 : std::min(*count, names_per_page);
    DaosBuffer& page = *into->buffers;
    page.length = 0;
    for (*count = 0; *count < room && next < names.size(); ++*count, ++next) {
      if (page.length + names[next].size() > page.capacity) break;
      keys[*count].length = names[next].copy(static_cast<char*>(page.data) + page.length, names[next].size());
      page.length += names[next].size();
    }
    anchor->type = next < names.size() ? 1 : DaosAnchor::end_type;
    return 0;
  });
}

int daos_array_open_with_attr(DaosHandle container, DaosObjectId id, DaosHandle /*transaction*/,
                              unsigned mode, std::uint64_t cell_bytes, std::uint64_t chunk_cells,
                              DaosHandle* array, DaosEvent* event) {
  // With other sizes, the real library would read the wrong bytes.
  if (cell_bytes != 1 || chunk_cells != chunk_bytes) return daos_invalid;
  return daos_obj_open(container, id, mode, array, event);
}

int daos_array_close(DaosHandle array, DaosEvent* event) { return daos_obj_close(array, event); }

int daos_array_stat(DaosHandle array, DaosHandle /*transaction*/, DaosArrayStatus* status, DaosEvent* event) {
  const Object& file = behind<Object>(array);
  return submit(file.dfs, event, "stat", file.path, [=, &file] {
    *status = query(file);
    return 0;
  });
}

int daos_array_read(DaosHandle array, DaosHandle /*transaction*/, DaosArrayRead* read, DaosBufferList* into,
                    DaosEvent* event) {
  const Object& file = behind<Object>(array);
  if (read->extent_count != 1 || into->count != 1 || read->extents->count != into->buffers->length) {
    return daos_invalid;
  }
  return submit(file.dfs, event, "read", file.path, [=, &file] {
    if (last_name(file.path) == setting("SHRINK")) {
      std::filesystem::resize_file(file.path, std::filesystem::file_size(file.path) / 2);
    }
    if (last_name(file.path) == setting("REPLACE")) {
      std::filesystem::copy_file(file.path, file.path + ".new");
      std::filesystem::rename(file.path + ".new", file.path);
    }
    const DaosExtent& extent = *read->extents;
    const int descriptor = open(file.path.c_str(), O_RDONLY | O_CLOEXEC);
    read->bytes_read =
        std::max(pread(descriptor, into->buffers->data, extent.count, static_cast<off_t>(extent.first)), 0L);
    read->bytes_short = extent.count - read->bytes_read;
    close(descriptor);
    if (read->bytes_short > 0) query(file);  // Only the file's size tells its end from a hole.
    log_event("read " + std::to_string(read->bytes_read));
    return 0;
  });
}

int d_hlc2timespec(std::uint64_t epoch, timespec* time) {
  *time = {static_cast<time_t>(epoch / nanoseconds_per_second),
           static_cast<long>(epoch % nanoseconds_per_second)};
  return 0;
}

}  // namespace datastage
// NOLINTEND(misc-definitions-in-headers)
