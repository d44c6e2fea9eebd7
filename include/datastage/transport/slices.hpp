#pragma once

#include <optional>
#include <vector>

#include "datastage/schedule/grid.hpp"
#include "datastage/transport/transport.hpp"

namespace datastage {

/// Chunks are counted and addressed in words, so that MPI's int reaches across 16 GiB.
constexpr std::size_t word_bytes = sizeof(std::uint64_t);

/// A range of the pool.
struct Words {
  std::size_t offset = 0;
  std::size_t count = 0;
};

/// One all-gather's worth of a round, as one node sees it. It may first be broadcast down the node's column,
/// and then be handed over within its team.
struct Slice {
  struct Broadcast {
    NodeId reader;
    Words words;
  };
  struct HandOver {
    ColumnId from;
    ColumnId to;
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
[[nodiscard]] std::vector<Slice> slice_round(std::span<const ChunkBuffer> round, const Grid& grid,
                                             NodeId node, std::size_t message_bytes);

/// A rank's neighbours in the broadcast down a column.
struct BroadcastRoute {
  std::optional<int> parent;
  std::vector<int> children;
};

/// A binary tree that is turned so that it starts at `root`. Readers take turns, so each rank forwards one
/// copy of its column's chunks on average. Open MPI's MPI_Ibcast would have the same rank forward five of
/// each.
[[nodiscard]] BroadcastRoute broadcast_route(int rank, int root, int size);

}  // namespace datastage
