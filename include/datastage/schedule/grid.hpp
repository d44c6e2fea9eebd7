#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

namespace datastage {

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

  [[nodiscard]] int first_of_team(int team) const { return team * width_ + std::min(team, spares()); }
  [[nodiscard]] int team_of(int node) const {
    return node < spares() * (width_ + 1) ? node / (width_ + 1) : (node - spares()) / width_;
  }
  [[nodiscard]] int column_of(int node) const {
    const int team = team_of(node);
    const int position = node - first_of_team(team);
    return position < width_ ? position : team % width_;
  }

  [[nodiscard]] std::vector<int> nodes_of_team(int team) const {
    std::vector<int> members(first_of_team(team + 1) - first_of_team(team));
    std::iota(members.begin(), members.end(), first_of_team(team));
    return members;
  }

  /// In ascending order.
  [[nodiscard]] std::vector<int> nodes_of_column(int column) const {
    std::vector<int> members;
    for (int node = 0; node < nodes_; ++node) {
      if (column_of(node) == column) members.push_back(node);
    }
    return members;
  }

 private:
  [[nodiscard]] int spares() const { return nodes_ - teams_ * width_; }

  int nodes_;
  int teams_;
  int width_;
};

}  // namespace datastage
