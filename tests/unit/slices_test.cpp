#include "datastage/transport/slices.hpp"

#include <doctest/doctest.h>

#include <climits>
#include <map>
#include <random>

#include "datastage/schedule/sizing.hpp"

using namespace datastage;

namespace {

/// Chunks of some columns, at the far end of the largest pool.
std::vector<ChunkBuffer> random_round(std::mt19937_64& random, const Grid& grid) {
  std::map<int, int> reader_of_column;
  for (auto tries = 1 + random() % (2 * grid.width()); tries > 0; --tries) {
    const int node = static_cast<int>(random() % grid.nodes());
    reader_of_column[grid.column_of(NodeId{node}).value()] = node;
  }
  std::vector<ChunkBuffer> round;
  for (const auto& [column, node] : reader_of_column) {
    round.push_back(
        {NodeId{node}, 16_GiB - (column + 2) * 8_MiB, (1 + random() % (8_MiB >> random() % 16) / 8) * 8});
  }
  return round;
}

}  // namespace

TEST_CASE("slices gather every word of a round once, within MPI's counts, from a column that has it") {
  std::mt19937_64 random{5};
  int handed_over = 0;
  for (int trial = 0; trial < 300; ++trial) {
    const Grid grid{static_cast<int>(2 + random() % (trial % 2 == 0 ? 12 : 4095))};
    const std::vector<ChunkBuffer> round = random_round(random, grid);
    std::map<std::size_t, std::pair<std::size_t, int>> gathered;  // By offset: count and first holder.
    for (const Slice& slice : slice_round(round, grid, NodeId{0}, 1_MiB)) {
      std::size_t total = 0;
      for (int column = 0; column < grid.width(); ++column) {
        const Words words = slice.gathered[column];
        const auto given = std::ranges::find(slice.hand_overs, ColumnId{column}, &Slice::HandOver::to);
        const bool is_given = given != slice.hand_overs.end();
        handed_over += is_given ? 1 : 0;
        total += words.count * word_bytes;
        REQUIRE(words.offset + words.count <= INT_MAX);
        if (is_given) REQUIRE((given->words.offset == words.offset && given->words.count == words.count));
        if (words.count == 0) continue;
        REQUIRE(
            gathered.insert({words.offset, {words.count, is_given ? given->from.value() : column}}).second);
      }
      REQUIRE(total < 2_GiB);
    }
    for (const ChunkBuffer& chunk : round) {
      std::size_t at = chunk.offset / word_bytes;
      for (decltype(gathered)::node_type part; (part = gathered.extract(at)); at += part.mapped().first) {
        REQUIRE(part.mapped().second == grid.column_of(chunk.reader).value());
      }
      REQUIRE(at * word_bytes == chunk.offset + chunk.bytes);
    }
    REQUIRE(gathered.empty());
  }
  CHECK(handed_over > 0);
}
