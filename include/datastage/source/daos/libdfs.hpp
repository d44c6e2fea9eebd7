#pragma once

#include <string>

#include "datastage/source/daos/api.hpp"
#include "datastage/sys/shared_library.hpp"

namespace datastage {

/// libdfs.so and the client libraries below it, loaded and started.
class Libdfs {
  SharedLibrary library_;  // First, so that it outlives the pointers.

 public:
  /// Throws Error with Exit::usage if the library is missing, and Exit::source if it does not start.
  Libdfs();
  ~Libdfs();
  Libdfs(const Libdfs&) = delete;
  Libdfs& operator=(const Libdfs&) = delete;

  /// "Unreachable node (DER_UNREACH)"
  [[nodiscard]] std::string describe(int daos_code) const;

#define DATASTAGE_DAOS_CALL(name) \
  decltype(&datastage::name) const name = library_.symbol<decltype(datastage::name)>(#name)
  DATASTAGE_DAOS_CALL(dfs_init);
  DATASTAGE_DAOS_CALL(dfs_fini);
  DATASTAGE_DAOS_CALL(dfs_connect);
  DATASTAGE_DAOS_CALL(dfs_disconnect);
  DATASTAGE_DAOS_CALL(dfs_local2global_all);
  DATASTAGE_DAOS_CALL(dfs_global2local_all);
  DATASTAGE_DAOS_CALL(dfs_cont_get);
  DATASTAGE_DAOS_CALL(dfs_cont_put);
  DATASTAGE_DAOS_CALL(daos_init);
  DATASTAGE_DAOS_CALL(daos_fini);
  DATASTAGE_DAOS_CALL(daos_eq_create);
  DATASTAGE_DAOS_CALL(daos_eq_destroy);
  DATASTAGE_DAOS_CALL(daos_eq_poll);
  DATASTAGE_DAOS_CALL(daos_event_init);
  DATASTAGE_DAOS_CALL(daos_event_fini);
  DATASTAGE_DAOS_CALL(daos_cont_query);
  DATASTAGE_DAOS_CALL(daos_obj_open);
  DATASTAGE_DAOS_CALL(daos_obj_close);
  DATASTAGE_DAOS_CALL(daos_obj_fetch);
  DATASTAGE_DAOS_CALL(daos_obj_query_max_epoch);
  DATASTAGE_DAOS_CALL(daos_obj_anchor_split);
  DATASTAGE_DAOS_CALL(daos_obj_list_dkey);
  DATASTAGE_DAOS_CALL(daos_array_open_with_attr);
  DATASTAGE_DAOS_CALL(daos_array_close);
  DATASTAGE_DAOS_CALL(daos_array_stat);
  DATASTAGE_DAOS_CALL(daos_array_read);
  DATASTAGE_DAOS_CALL(daos_prop_alloc);
  DATASTAGE_DAOS_CALL(daos_prop_free);
  DATASTAGE_DAOS_CALL(d_hlc2timespec);
  DATASTAGE_DAOS_CALL(d_errstr);
  DATASTAGE_DAOS_CALL(d_errdesc);
#undef DATASTAGE_DAOS_CALL
};

}  // namespace datastage
