#include "datastage/sink/local_copy.hpp"

#include <algorithm>

namespace datastage {

void LocalCopy::for_each(std::size_t count, const VisitIndex& visit, std::size_t most_per_task) const {
  const std::size_t per_task = std::clamp<std::size_t>(count / 32, 1, most_per_task);
  threads_.for_runs(count, per_task, [&](std::size_t begin, std::size_t end) {
    TreeCursor published = workspace_.published();
    for (std::size_t index = begin; index < end; ++index) {
      threads_.check_cancelled();
      visit(static_cast<std::uint32_t>(index), published);
    }
  });
}

void LocalCopy::for_each_extent(const std::function<void(const Extent&, TreeCursor&)>& visit) const {
  for_each(share_.extents.size(),
           [&](std::uint32_t at, TreeCursor& published) { visit(share_.extents[at], published); });
}

}  // namespace datastage
