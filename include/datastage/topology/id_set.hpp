#pragma once

#include <set>
#include <string>

#include "datastage/sys/handle.hpp"

struct hwloc_bitmap_s;

namespace datastage {

/// CPUs or NUMA nodes, as the kernel numbers them.
using IdSet = std::set<int>;

/// "0-3,8"
[[nodiscard]] std::string format_ids(const IdSet& ids);
[[nodiscard]] IdSet intersection(const IdSet& left, const IdSet& right);
[[nodiscard]] bool intersects(const IdSet& left, const IdSet& right);

void free_bitmap(hwloc_bitmap_s* bitmap);
/// hwloc's form of an IdSet.
using HwlocBitmap = Handle<hwloc_bitmap_s, free_bitmap>;

[[nodiscard]] HwlocBitmap bitmap_of(const IdSet& ids);
/// `bitmap` must be finite.
[[nodiscard]] IdSet ids_in(const hwloc_bitmap_s* bitmap);

}  // namespace datastage
