#pragma once

// The part of DAOS's file system library that we call, so that building needs no DAOS headers.
// docs/daos.md names the releases whose daos_fs.h, daos_types.h and gurt/types.h it was compared with.

#include <dirent.h>
#include <sys/stat.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "datastage/sys/shared_library.hpp"

namespace datastage {

struct Dfs;            ///< dfs_t
struct DfsObject;      ///< dfs_obj_t
struct DfsAttributes;  ///< dfs_attr_t
struct DaosEvent;      ///< daos_event_t

/// d_iov_t
struct DaosBuffer {
  void* data;
  std::size_t capacity;
  std::size_t length;
};

/// d_sg_list_t
struct DaosBufferList {
  std::uint32_t count;
  std::uint32_t count_out;
  DaosBuffer* buffers;
};

/// daos_obj_id_t
struct DaosObjectId {
  std::uint64_t low;
  std::uint64_t high;
};

/// daos_anchor_t: a position in a listing.
struct DaosAnchor {
  static constexpr std::uint16_t end_type = 3;  ///< DAOS_ANCHOR_TYPE_EOF

  std::uint16_t type;
  std::uint16_t shard;
  std::uint32_t flags;
  std::uint64_t sub_anchors;
  std::array<std::uint8_t, 104> position;
};

constexpr std::size_t daos_label_max_bytes = 127;  ///< DAOS_PROP_LABEL_MAX_LEN
/// DUNS_XATTR_NAME: marks a directory that stands for another container.
constexpr const char* daos_junction_attribute = "user.daos";
constexpr std::size_t daos_junction_max_bytes = 170;  ///< DUNS_MAX_XATTR_LEN

// Each returns 0 or a positive errno. None is linked: Libdfs takes only their types.
extern "C" {
int dfs_init();
int dfs_fini();
int dfs_connect(const char* pool, const char* system, const char* container, int flags,
                DfsAttributes* attributes, Dfs** dfs);
int dfs_disconnect(Dfs* dfs);
int dfs_local2global_all(Dfs* dfs, DaosBuffer* global);
int dfs_global2local_all(int flags, DaosBuffer global, Dfs** dfs);
int dfs_lookup(Dfs* dfs, const char* path, int flags, DfsObject** object, mode_t* mode, struct stat* status);
int dfs_lookup_rel(Dfs* dfs, DfsObject* parent, const char* name, int flags, DfsObject** object, mode_t* mode,
                   struct stat* status);
int dfs_release(DfsObject* object);
int dfs_ostat(Dfs* dfs, DfsObject* object, struct stat* status);
int dfs_getxattr(Dfs* dfs, DfsObject* object, const char* name, void* value, std::uint64_t* size);
int dfs_obj2id(DfsObject* object, DaosObjectId* id);
int dfs_get_symlink_value(DfsObject* link, char* target, std::uint64_t* size);
int dfs_obj_anchor_split(DfsObject* directory, std::uint32_t* count, DaosAnchor* anchors);
int dfs_readdir(Dfs* dfs, DfsObject* directory, DaosAnchor* anchor, std::uint32_t* count, dirent* entries);
int dfs_read(Dfs* dfs, DfsObject* file, DaosBufferList* into, std::uint64_t offset, std::uint64_t* count,
             DaosEvent* event);
}

/// libdfs.so, loaded and initialised.
class Libdfs {
  SharedLibrary library_;  // First, so that it outlives the pointers.

 public:
  /// Throws Error with Exit::usage if the library is missing, and Exit::source if it does not start.
  Libdfs();
  ~Libdfs() { fini(); }
  Libdfs(const Libdfs&) = delete;
  Libdfs& operator=(const Libdfs&) = delete;

#define DATASTAGE_DFS_CALL(name) \
  decltype(&dfs_##name) const name = library_.symbol<decltype(dfs_##name)>("dfs_" #name)
  DATASTAGE_DFS_CALL(init);
  DATASTAGE_DFS_CALL(fini);
  DATASTAGE_DFS_CALL(connect);
  DATASTAGE_DFS_CALL(disconnect);
  DATASTAGE_DFS_CALL(local2global_all);
  DATASTAGE_DFS_CALL(global2local_all);
  DATASTAGE_DFS_CALL(lookup);
  DATASTAGE_DFS_CALL(lookup_rel);
  DATASTAGE_DFS_CALL(release);
  DATASTAGE_DFS_CALL(ostat);
  DATASTAGE_DFS_CALL(getxattr);
  DATASTAGE_DFS_CALL(obj2id);
  DATASTAGE_DFS_CALL(get_symlink_value);
  DATASTAGE_DFS_CALL(obj_anchor_split);
  DATASTAGE_DFS_CALL(readdir);
  DATASTAGE_DFS_CALL(read);
#undef DATASTAGE_DFS_CALL
};

}  // namespace datastage
