#include "datastage/model/entry.hpp"

#include <fmt/core.h>

#include "datastage/sys/assert.hpp"
#include "datastage/sys/pack.hpp"

namespace datastage {

void Entry::append_to(std::string& out, std::string_view path, std::string_view detail,
                      std::span<const Range> data_blocks) const {
  ensure(out.size() % alignof(Entry) == 0, "entries are aligned");
  ensure(path.size() <= UINT16_MAX && detail.size() <= UINT16_MAX, "an entry's paths fit their 16-bit sizes");
  Entry header = *this;
  header.path_bytes = static_cast<std::uint16_t>(path.size());
  header.detail_bytes = static_cast<std::uint16_t>(detail.size());
  header.range_count = static_cast<std::uint32_t>(data_blocks.size());
  pack(out, header);
  out.append(as_text(data_blocks)).append(path).append(detail);
  out.resize(round_up(out.size(), alignof(Entry)));
}

Error too_many_entries(std::uint64_t limit) {
  return {Exit::usage, fmt::format("the source has more than {} entries; stage it in parts", limit)};
}

std::vector<Range> blocks_covering(std::span<const Range> bytes) {
  std::vector<Range> blocks;
  for (const Range& range : bytes) {
    const std::uint64_t first = range.begin / block_bytes;
    if (blocks.empty() || blocks.back().end < first) blocks.push_back({first, first});
    blocks.back().end = divide_up(range.end, block_bytes);
  }
  return blocks;
}

}  // namespace datastage
