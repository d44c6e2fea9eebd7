#pragma once

#include <optional>
#include <vector>

#include "datastage/schedule/grid.hpp"
#include "datastage/transport/transport.hpp"

namespace datastage {

/// Chunks are counted and addressed in words, so that MPI's int reaches across 16 GiB.
constexpr std::size_t word_bytes = sizeof(std::uint64_t);

/// Words of the pool.
struct Words {
  std::size_t offset = 0;
  std::size_t count = 0;
};

/// One all-gather's worth of a round, as one node sees it. It takes up to three moves:
/// a broadcast down the node's column, hand-overs within its team, and the team's all-gather.
struct Slice {
  struct Broadcast {
    int reader = 0;  ///< A node.
    Words words;
  };
  struct HandOver {
    int from = 0;  ///< Columns.
    int to = 0;
    Words words;
  };

  std::optional<Broadcast> broadcast;  ///< Only if there are several teams.
  std::vector<HandOver> hand_overs;    ///< Those of the whole team.
  std::vector<Words> gathered;         ///< What each column contributes.
};

/// Cuts a round into slices in which no column contributes much more than `message_bytes`.
///
/// A column sends its part to every other. If only a few have one, as when one warm node feeds many cold
/// ones, their links would carry all of the load. So they hand their parts over to the idle columns first.
[[nodiscard]] std::vector<Slice> slice_round(std::span<const ChunkBuffer> round, const Grid& grid, int node,
                                             std::size_t message_bytes);

}  // namespace datastage
