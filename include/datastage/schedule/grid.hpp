#pragma once

#include <algorithm>
#include <vector>

#include "datastage/model/ids.hpp"
#include "datastage/sys/assert.hpp"

namespace datastage {

/// The nodes of a team or a column, in ascending order. That is the order of their ranks in its communicator.
struct NodeGroup {
  std::vector<NodeId> nodes;

  [[nodiscard]] int size() const { return static_cast<int>(nodes.size()); }
  [[nodiscard]] bool contains(NodeId node) const { return std::ranges::binary_search(nodes, node); }
  [[nodiscard]] int rank_of(NodeId node) const {
    const auto found = std::ranges::lower_bound(nodes, node);
    ensure(found != nodes.end() && *found == node, "the node is in the group");
    return static_cast<int>(found - nodes.begin());
  }
};

/// How the nodes of a lane share a round.
///
/// Consecutive nodes form teams of equal width, and the nodes at one position in their teams form a column.
/// A round holds at most one chunk per column. Its reader broadcasts it down the column, then each team
/// all-gathers the round. So a round's size and a rank's peers depend on the width, not on the node count,
/// and a chunk enters each team, which is roughly a rack, once. A small job is a single team.
///
/// Where the nodes do not divide evenly, some teams end in a spare node. It belongs to a column too, but
/// contributes nothing to its team's all-gather.
class Grid {
 public:
  static constexpr int default_max_width = 32;

  explicit Grid(int nodes, int max_width = default_max_width)
      : nodes_{nodes}, teams_{(nodes + max_width - 1) / max_width}, width_{nodes / teams_} {}

  [[nodiscard]] int nodes() const { return nodes_; }
  [[nodiscard]] int teams() const { return teams_; }
  [[nodiscard]] int width() const { return width_; }
  [[nodiscard]] int largest_team() const { return first_of_team(1); }

  [[nodiscard]] ColumnId column_of(NodeId node) const {
    const int team = team_number_of(node);
    const int position = node.value() - first_of_team(team);
    return ColumnId{position < width_ ? position : team % width_};
  }

  [[nodiscard]] NodeGroup team_of(NodeId node) const {
    const int team = team_number_of(node);
    NodeGroup group;
    for (int member = first_of_team(team); member < first_of_team(team + 1); ++member)
      group.nodes.emplace_back(member);
    return group;
  }

  [[nodiscard]] NodeGroup column(ColumnId wanted) const {
    NodeGroup group;
    for (NodeId node; node.value() < nodes_; ++node) {
      if (column_of(node) == wanted) group.nodes.push_back(node);
    }
    return group;
  }

  /// The rank, in any team, of the node that contributes a column's chunk to the all-gather.
  [[nodiscard]] static int team_rank_of(ColumnId column) { return column.value(); }

 private:
  [[nodiscard]] int spares() const { return nodes_ - teams_ * width_; }
  [[nodiscard]] int first_of_team(int team) const { return team * width_ + std::min(team, spares()); }
  [[nodiscard]] int team_number_of(NodeId node) const {
    const bool is_in_team_with_spare = node.value() < spares() * (width_ + 1);
    return is_in_team_with_spare ? node.value() / (width_ + 1) : (node.value() - spares()) / width_;
  }

  int nodes_;
  int teams_;
  int width_;
};

}  // namespace datastage
