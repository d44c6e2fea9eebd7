#pragma once

#include <compare>
#include <cstddef>

namespace datastage {

/// A number that cannot be mistaken for one of another kind.
template <typename Kind>
class Id {
 public:
  constexpr Id() = default;
  constexpr explicit Id(int value) : value_{value} {}

  [[nodiscard]] constexpr int value() const { return value_; }
  /// For a table that has an element for each.
  [[nodiscard]] constexpr std::size_t index() const { return static_cast<std::size_t>(value_); }
  constexpr Id& operator++() {
    ++value_;
    return *this;
  }
  constexpr auto operator<=>(const Id&) const = default;

 private:
  int value_ = 0;
};

/// A rank of MPI_COMM_WORLD.
using WorldRank = Id<struct OfWorldRank>;
/// Nodes are numbered in the order of their first ranks.
using NodeId = Id<struct OfNode>;
/// A rank's position among the ranks of its node.
using LaneId = Id<struct OfLane>;
/// A node's position in its team. See Grid.
using ColumnId = Id<struct OfColumn>;

}  // namespace datastage
