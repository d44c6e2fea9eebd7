#include "datastage/transport/slices.hpp"

#include "datastage/sys/file.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// Below this, a hand-over costs more latency than it saves.
constexpr std::size_t least_handed_over_bytes = 64_KiB;

Words portion_of(Words whole, std::size_t number, std::size_t portions) {
  const std::size_t begin = whole.count * number / portions;
  return {whole.offset + begin, whole.count * (number + 1) / portions - begin};
}

std::vector<int> idle_columns(std::span<const ChunkBuffer> round, const Grid& grid) {
  std::vector<bool> busy(grid.width());
  for (const ChunkBuffer& chunk : round) busy[grid.column_of(chunk.node)] = true;
  std::vector<int> idle;
  for (int column = 0; column < grid.width(); ++column) {
    if (!busy[column]) idle.push_back(column);
  }
  return idle;
}

}  // namespace

std::vector<Slice> slice_round(std::span<const ChunkBuffer> round, const Grid& grid, int node,
                               std::size_t message_bytes) {
  const std::size_t largest = std::ranges::max(round, {}, &ChunkBuffer::bytes).bytes;
  const std::vector<int> idle = idle_columns(round, grid);
  const std::size_t helpers_each = idle.size() / round.size();
  const bool hand_over = helpers_each >= 2 && largest >= least_handed_over_bytes;

  // The slack keeps a chunk's digests from making one more slice.
  std::vector<Slice> slices(divide_up(largest, (hand_over ? helpers_each : 1) * message_bytes * 9 / 8));
  for (std::size_t number = 0; number < slices.size(); ++number) {
    Slice& slice = slices[number];
    slice.gathered.resize(grid.width());
    auto helper = idle.begin();
    for (const ChunkBuffer& chunk : round) {
      const int column = grid.column_of(chunk.node);
      const Words part =
          portion_of({chunk.offset / word_bytes, chunk.bytes / word_bytes}, number, slices.size());
      if (grid.teams() > 1 && column == grid.column_of(node)) slice.broadcast = {chunk.node, part};
      if (!hand_over) slice.gathered[column] = part;
      for (std::size_t portion = 0; hand_over && portion < helpers_each; ++portion, ++helper) {
        slice.gathered[*helper] = portion_of(part, portion, helpers_each);
        slice.hand_overs.push_back({column, *helper, slice.gathered[*helper]});
      }
    }
  }
  return slices;
}

}  // namespace datastage
