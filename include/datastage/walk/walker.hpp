#pragma once

#include <deque>
#include <mutex>

#include "datastage/walk/walk.hpp"
#include "datastage/walk/work_queue.hpp"

namespace datastage {

/// One rank's local part of one walk. It does not communicate. On a rank that is no walker it stays idle.
class Walker {
 public:
  /// The arguments must outlive it. It lists no further than `round_bytes` ahead of the lookups.
  Walker(const Walkers& walkers, Inspector& inspector, const LaneOf& lane_of, std::uint64_t round_bytes);

  // Each of these is the work of one step.
  /// Rank 0 inspects the first operands, and offers the others as tasks.
  void start();
  /// Does the lookups of packed tasks, and lists the directories that they find.
  void run(std::string_view dealt);
  /// Notes the directories whose names have changed since they were listed. An entry that was moved during
  /// the walk may have been found in neither place.
  void find_changes(Problems& changes);

  // For the main thread, between steps.
  /// Its `entries` include the operands that start() has inspected.
  [[nodiscard]] WorkQueue::Backlog backlog() const;
  [[nodiscard]] std::string take_tasks(std::uint64_t weight_bytes) { return queue_.take(weight_bytes); }
  [[nodiscard]] bool has_entries() const;
  /// The entries that have been found since the last call, by lane.
  [[nodiscard]] std::vector<std::string> take_entries();

 private:
  struct ListedDirectory {
    Directory directory;
    Listing listing;
  };

  void refresh_directories(const std::vector<DealtTask>& tasks);
  void look_up(const DealtTask& task, std::string_view item, Discoveries& out);
  void keep(Discoveries found);
  void offer_further_operands();
  void list(ListedDirectory& listed);
  void offer_one(Task::Type type, const WalkPath& directory, std::string_view item);

  const Walkers& walkers_;
  Inspector& inspector_;
  const LaneOf& lane_of_;
  const std::size_t number_;  ///< Among the walkers.
  std::uint32_t first_operands_ = 0;

  std::mutex mutex_;  ///< Guards these two while lookups run.
  std::vector<std::string> entries_by_lane_;
  std::deque<ListedDirectory> directories_;

  WorkQueue queue_;  ///< Last, so that its threads stop before what they use is destroyed.
};

}  // namespace datastage
