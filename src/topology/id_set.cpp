#include "datastage/topology/id_set.hpp"

#include <hwloc.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>

#include "datastage/sys/assert.hpp"

namespace datastage {

std::string format_ids(const IdSet& ids) {
  char* list = nullptr;
  if (hwloc_bitmap_list_asprintf(&list, bitmap_of(ids).get()) < 0) throw std::bad_alloc{};
  const Handle<char, std::free> owner{list};
  return list;
}

IdSet intersection(const IdSet& left, const IdSet& right) {
  IdSet both;
  std::ranges::set_intersection(left, right, std::inserter(both, both.end()));
  return both;
}

bool intersects(const IdSet& left, const IdSet& right) { return !intersection(left, right).empty(); }

void free_bitmap(hwloc_bitmap_s* bitmap) { hwloc_bitmap_free(bitmap); }

HwlocBitmap bitmap_of(const IdSet& ids) {
  HwlocBitmap bitmap{hwloc_bitmap_alloc()};
  if (!bitmap) throw std::bad_alloc{};
  for (const int id : ids) {
    if (hwloc_bitmap_set(bitmap.get(), id) != 0) throw std::bad_alloc{};
  }
  return bitmap;
}

IdSet ids_in(const hwloc_bitmap_s* bitmap) {
  ensure(hwloc_bitmap_weight(bitmap) >= 0, "a set of CPUs or NUMA nodes is finite");
  IdSet ids;
  for (int id = hwloc_bitmap_first(bitmap); id >= 0; id = hwloc_bitmap_next(bitmap, id)) ids.insert(id);
  return ids;
}

}  // namespace datastage
