#pragma once

#include <vector>

#include "datastage/schedule/batch.hpp"
#include "datastage/schedule/readers.hpp"
#include "datastage/sys/clock.hpp"

namespace datastage {

/// Finds the nodes of a lane whose NIC or disk would more than double the run. It is pure.
///
/// In an all-gather all nodes wait alike, so a slow link cannot be told from the outside. Once the lane moves
/// less than half of what its readers could deliver, each node therefore times a message to the next.
class SlowNodes {
 public:
  /// It drops no more nodes than there are `spares`. Each node receives that part of the lane's bytes.
  SlowNodes(int spares, double part_per_node) : spares_{spares}, part_per_node_{part_per_node} {}

  struct Progress {
    Seconds elapsed{};
    std::uint64_t done_bytes = 0;
    std::uint64_t total_bytes = 0;
  };

  /// Call it often. Appends the notices that are due.
  void check(const Readers& readers, const Progress& progress, std::vector<Notice>& out);

 private:
  [[nodiscard]] std::vector<Notice> find_suspects(const Readers& readers, const Progress& progress,
                                                  double rate) const;

  int spares_;
  double part_per_node_;
  Progress checked_;            ///< At the last check.
  Progress window_start_;       ///< The lane's rate is measured from here,
  Progress next_window_start_;  ///< and later from here.
  Seconds next_probe_{};
  std::vector<Notice> suspects_;
  Seconds suspected_since_{};
};

}  // namespace datastage
