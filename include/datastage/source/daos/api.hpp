#pragma once

// The part of DAOS's client API that we call, so that building needs no DAOS headers.
// docs/daos.md names the releases whose headers it was compared with.

#include <array>
#include <cstddef>
#include <cstdint>
#include <ctime>

namespace datastage {

struct Dfs;                ///< dfs_t
struct DfsAttributes;      ///< dfs_attr_t
struct DaosContainerInfo;  ///< daos_cont_info_t
struct DaosExtentMap;      ///< daos_iom_t

/// daos_handle_t
struct DaosHandle {
  std::uint64_t cookie;
};

/// daos_event_t: a request in flight.
struct DaosEvent {
  int error;
  std::array<std::uint64_t, 21> internal;
};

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

/// daos_key_desc_t: one key of a listing.
struct DaosListedKey {
  std::uint64_t length;
  std::uint32_t value_type;
};

/// daos_recx_t and daos_range_t
struct DaosExtent {
  std::uint64_t first;
  std::uint64_t count;
};

/// daos_iod_t: what to fetch of one attribute key.
struct DaosFetch {
  enum Type : std::uint32_t { single_value = 1, array = 2 };

  DaosBuffer key;
  Type type;
  std::uint64_t record_bytes;  ///< Becomes 0 if there is no such key.
  std::uint64_t flags;
  std::uint32_t extent_count;
  DaosExtent* extents;
};

/// daos_array_iod_t
struct DaosArrayRead {
  std::uint64_t extent_count;
  DaosExtent* extents;
  std::uint64_t bytes_short;
  std::uint64_t bytes_read;
};

/// daos_array_stbuf_t
struct DaosArrayStatus {
  std::uint64_t size;
  std::uint64_t last_write;  ///< An epoch, or 0 if there was none.
};

/// struct daos_prop_entry
struct DaosProperty {
  static constexpr std::uint32_t roots = 4113;  ///< DAOS_PROP_CO_ROOTS: the value is four object IDs.

  std::uint32_t type;
  std::uint16_t flags;
  std::uint16_t reserved;
  void* value;
};

/// daos_prop_t
struct DaosProperties {
  std::uint32_t count;
  std::uint32_t reserved;
  DaosProperty* entries;
};

constexpr std::size_t daos_label_max_bytes = 127;        ///< DAOS_PROP_LABEL_MAX_LEN
constexpr unsigned daos_read_only = 1U << 1U;            ///< DAOS_OO_RO
constexpr std::uint64_t daos_key_must_exist = 1U << 3U;  ///< DAOS_COND_DKEY_FETCH

constexpr int daos_no_such_entity = -1005;   ///< DER_NONEXIST
constexpr int daos_unreachable = -1006;      ///< DER_UNREACH
constexpr int daos_timed_out = -1011;        ///< DER_TIMEDOUT
constexpr int daos_transport_error = -1020;  ///< DER_HG
constexpr int daos_transport_fatal = -1045;  ///< DER_HG_FATAL
constexpr int daos_no_agent = -2034;         ///< DER_AGENT_COMM

// None of these is linked: Libdfs takes only their types.
extern "C" {

// Each returns 0 or a positive errno.
int dfs_init();
int dfs_fini();
int dfs_connect(const char* pool, const char* system, const char* container, int flags,
                DfsAttributes* attributes, Dfs** dfs);
int dfs_disconnect(Dfs* dfs);
int dfs_local2global_all(Dfs* dfs, DaosBuffer* global);
int dfs_global2local_all(int flags, DaosBuffer global, Dfs** dfs);
int dfs_cont_get(Dfs* dfs, DaosHandle* container);
int dfs_cont_put(Dfs* dfs, DaosHandle container);

// Each returns a negative code of DAOS's own if it fails, and so does the event that it completes.
int daos_init();
int daos_fini();
int daos_eq_create(DaosHandle* queue);
int daos_eq_destroy(DaosHandle queue, int flags);
int daos_eq_poll(DaosHandle queue, int wait_running, std::int64_t timeout_us, unsigned room,
                 DaosEvent** completed);
int daos_event_init(DaosEvent* event, DaosHandle queue, DaosEvent* parent);
int daos_event_fini(DaosEvent* event);
int daos_cont_query(DaosHandle container, DaosContainerInfo* info, DaosProperties* properties,
                    DaosEvent* event);
int daos_obj_open(DaosHandle container, DaosObjectId id, unsigned mode, DaosHandle* object, DaosEvent* event);
int daos_obj_close(DaosHandle object, DaosEvent* event);
int daos_obj_fetch(DaosHandle object, DaosHandle transaction, std::uint64_t flags, DaosBuffer* key,
                   unsigned count, DaosFetch* fetches, DaosBufferList* into, DaosExtentMap* maps,
                   DaosEvent* event);
int daos_obj_query_max_epoch(DaosHandle object, DaosHandle transaction, std::uint64_t* epoch,
                             DaosEvent* event);
int daos_obj_anchor_split(DaosHandle object, std::uint32_t* count, DaosAnchor* anchors);
int daos_obj_list_dkey(DaosHandle object, DaosHandle transaction, std::uint32_t* count, DaosListedKey* keys,
                       DaosBufferList* into, DaosAnchor* anchor, DaosEvent* event);
int daos_array_open_with_attr(DaosHandle container, DaosObjectId id, DaosHandle transaction, unsigned mode,
                              std::uint64_t cell_bytes, std::uint64_t chunk_cells, DaosHandle* array,
                              DaosEvent* event);
int daos_array_close(DaosHandle array, DaosEvent* event);
int daos_array_stat(DaosHandle array, DaosHandle transaction, DaosArrayStatus* status, DaosEvent* event);
int daos_array_read(DaosHandle array, DaosHandle transaction, DaosArrayRead* read, DaosBufferList* into,
                    DaosEvent* event);
int d_hlc2timespec(std::uint64_t epoch, timespec* time);

DaosProperties* daos_prop_alloc(std::uint32_t count);
void daos_prop_free(DaosProperties* properties);
const char* d_errstr(int code);
const char* d_errdesc(int code);
}

}  // namespace datastage
