#include "datastage/transport/slices.hpp"

#include <algorithm>

#include "datastage/sys/file.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// Below this, a hand-over costs more latency than it saves.
constexpr std::size_t least_handed_over_bytes = 64_KiB;

Words portion_of(Words whole, std::size_t number, std::size_t portions) {
  const std::size_t begin = whole.count * number / portions;
  const std::size_t end = whole.count * (number + 1) / portions;
  return {whole.offset + begin, end - begin};
}

std::vector<ColumnId> idle_columns(std::span<const ChunkBuffer> round, const Grid& grid) {
  std::vector<bool> is_busy(grid.width());
  for (const ChunkBuffer& chunk : round) is_busy[grid.column_of(chunk.reader).index()] = true;
  std::vector<ColumnId> idle;
  for (ColumnId column; column.value() < grid.width(); ++column) {
    if (!is_busy[column.index()]) idle.push_back(column);
  }
  return idle;
}

void hand_over(Slice& slice, ColumnId from, Words words, std::span<const ColumnId> helpers) {
  for (std::size_t number = 0; number < helpers.size(); ++number) {
    const Words portion = portion_of(words, number, helpers.size());
    slice.gathered[helpers[number].index()] = portion;
    slice.hand_overs.push_back({from, helpers[number], portion});
  }
}

}  // namespace

std::vector<Slice> slice_round(std::span<const ChunkBuffer> round, const Grid& grid, NodeId node,
                               std::size_t message_bytes) {
  const std::size_t largest = std::ranges::max(round, {}, &ChunkBuffer::bytes).bytes;
  const std::vector<ColumnId> idle = idle_columns(round, grid);
  const std::size_t helpers_each = idle.size() / round.size();
  const bool hands_over = helpers_each >= 2 && largest >= least_handed_over_bytes;
  const std::size_t senders_each = hands_over ? helpers_each : 1;
  // The slack keeps a chunk's digests from making one more slice.
  std::vector<Slice> slices(divide_up(largest, senders_each * message_bytes * 9 / 8));

  for (std::size_t number = 0; number < slices.size(); ++number) {
    Slice& slice = slices[number];
    slice.gathered.resize(grid.width());
    for (std::size_t at = 0; at < round.size(); ++at) {
      const ChunkBuffer& chunk = round[at];
      const ColumnId column = grid.column_of(chunk.reader);
      const Words part =
          portion_of({chunk.offset / word_bytes, chunk.bytes / word_bytes}, number, slices.size());
      if (grid.teams() > 1 && column == grid.column_of(node)) slice.broadcast = {chunk.reader, part};
      if (hands_over) {
        hand_over(slice, column, part, std::span{idle}.subspan(at * helpers_each, helpers_each));
      } else {
        slice.gathered[column.index()] = part;
      }
    }
  }
  return slices;
}

BroadcastRoute broadcast_route(int rank, int root, int size) {
  const int position = (rank - root + size) % size;
  BroadcastRoute route;
  if (position > 0) route.parent = ((position - 1) / 2 + root) % size;
  for (const int child : {2 * position + 1, 2 * position + 2}) {
    if (child < size) route.children.push_back((child + root) % size);
  }
  return route;
}

}  // namespace datastage
