#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "datastage/comm/cluster.hpp"
#include "datastage/sys/thread_pool.hpp"

namespace datastage {

/// Runs a rank's local work. It is collective over the world, so that a job can supervise the work and fail
/// together.
using RunStep = std::function<void(const std::function<void()>&)>;

/// The ranks that list and look up the source: the first ranks of every node, or of as many nodes as fit.
/// They are numbered by node and then by lane, so rank 0 is walker 0.
class Walkers {
 public:
  /// A metadata server answers the lookups of this many ranks at once, and more would only queue.
  static constexpr int most = 256;

  Walkers(const Cluster& cluster, ThreadPool& threads, RunStep step);

  [[nodiscard]] const Cluster& cluster() const { return cluster_; }
  [[nodiscard]] ThreadPool& threads() const { return threads_; }
  /// Collective over the world.
  void step(const std::function<void()>& work) const { step_(work); }

  [[nodiscard]] std::size_t size() const { return first_of_node_.back(); }
  /// This rank's number, if it is a walker.
  [[nodiscard]] std::optional<std::size_t> own() const;
  /// Whether every node has a walker in this rank's lane.
  [[nodiscard]] bool fill_own_lane() const;
  /// The leader of the walker's node.
  [[nodiscard]] std::size_t leader_of(std::size_t walker) const { return first_of_node_[node_of(walker)]; }
  /// A walker on the next node.
  [[nodiscard]] std::size_t neighbour_of(std::size_t walker) const;

  /// Collective over the world. This rank's element of the parts that rank 0 passes, one for each walker.
  [[nodiscard]] std::string scatter(std::vector<std::string> by_walker) const;
  /// Collective over the world. On rank 0, the bytes of all walkers, one after another in their order.
  [[nodiscard]] std::string gather(std::string_view mine) const;

 private:
  [[nodiscard]] std::size_t node_count() const { return first_of_node_.size() - 1; }
  [[nodiscard]] std::size_t count_on(std::size_t node) const;
  [[nodiscard]] std::size_t node_of(std::size_t walker) const;

  const Cluster& cluster_;
  ThreadPool& threads_;
  RunStep step_;
  std::vector<std::size_t> first_of_node_{0};  ///< For each node that has walkers, and then their count.
};

/// The parts, one after another.
[[nodiscard]] std::string concatenated(std::vector<std::string> parts);

}  // namespace datastage
