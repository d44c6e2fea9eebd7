#pragma once

#include <mutex>

#include "datastage/cache/evictor.hpp"
#include "datastage/walk/dataset.hpp"

namespace datastage {

/// What a node has to hold for a run.
struct Need {
  Room total;  ///< All that the partial tree is going to hold, including what is in it already.
  std::uint64_t buffer_bytes = 0;  ///< As in FreeRoom::lack().
  Room freed;                      ///< What the run itself removes first.
  /// What it may turn out to need besides. It goes ahead without that, but not at another run's expense.
  Room possible;
};

/// A node's room at one moment, as one run sees it.
struct Outlook {
  FreeRoom free;  ///< Less what other runs have claimed.
  Room claimed;
  Room written;  ///< At least this much is in the run's unfinished files, which it takes over or removes.

  [[nodiscard]] std::optional<std::string> lack(const Need& need, Room evicted = {}) const {
    const Room total = claimed.is_empty() ? need.total : need.total.plus(need.possible);
    return free.plus(evicted).lack(total.less(written).less(need.freed), need.buffer_bytes);
  }
};

/// A run's dealings with the other copies and jobs on its node: the room that it shares with them, and who
/// uses which copy. There is one for each attempt, on every rank.
class Cache {
 public:
  struct Policy {
    bool evicts = false;
    bool holds_copy = true;
    bool is_share = false;    ///< --split
    bool has_origin = false;  ///< --from
  };

  Cache(Job& job, Workspace& workspace, Policy policy) : job_{job}, workspace_{workspace}, policy_{policy} {}

  // These are collective over the world, and stand in the order in which a run calls them.

  /// Before the lock is taken, which `will_lock` says it will be. Under --evict, a disk that is too full for
  /// a state directory loses a copy now.
  void prepare(const Dataset& dataset, bool will_lock);
  /// Once the workspace is open.
  void begin(const Dataset& dataset);
  /// On each leader that `asks`, the other jobs that hold the destination.
  [[nodiscard]] std::vector<std::string> find_other_users(bool asks);
  /// Claims the `need` of each node's leader. If room is short, and under --evict, it first evicts copies and
  /// names them. Fails the job, with nothing evicted, unless that does on every node. A dry run only names
  /// them.
  void make_room_together(const Need& need);
  /// Once the copy is whole. Under Slurm, protects it until the job ends.
  void hold_copy();

  // These are for any thread of any rank, at any time after begin(), and communicate with nobody.

  /// Whether that much `more` can be written now. Under --evict, what other runs have claimed is not free.
  [[nodiscard]] bool has_room(Room more) const;
  /// For a run that learns its size as it goes. Unless has_room(), and under --evict, it evicts copies and
  /// names them. Throws Error, having evicted nothing, if that would not do.
  void make_room(Room more);
  /// Claims the room if it is free as things are.
  [[nodiscard]] bool try_claim(const Need& need);
  /// Whether make_room_together() would succeed on this node.
  [[nodiscard]] bool can_make_room(const Need& need);
  /// It is exact if the `largest` need of interest does not fit.
  [[nodiscard]] Outlook look(const Need& largest);

  [[nodiscard]] bool evicts() const { return policy_.evicts; }

 private:
  using NameVictim = std::function<void(const Victim&)>;

  // What the run shares the disk with. See cache.cpp.
  [[nodiscard]] std::vector<Target> find_neighbours() const;
  [[nodiscard]] std::vector<Target> find_evictable() const;
  void find_spared(const Dataset& dataset);
  void hold_originals(const Dataset& dataset);
  void ask_about_holds(const std::function<std::vector<Target>()>& find_copies,
                       const std::string& ignored_job);
  void name_victims(std::string_view verb, const std::function<void(const NameVictim&)>& work);

  // See cache_room.cpp. The caller has locked the mutex.
  [[nodiscard]] File nearest_directory() const;
  [[nodiscard]] std::uint32_t identity_of_partial_tree() const;
  [[nodiscard]] Room count_written();
  [[nodiscard]] Outlook measure(const Need& largest);
  [[nodiscard]] EvictionPlan plan_for(const Need& need, const Outlook& outlook);
  void require_enough(const Need& need, const Outlook& outlook, const EvictionPlan& plan) const;
  void evict_for(const Need& need, const NameVictim& name);
  void await_freed_room(const Need& need);
  void in_turn(const std::function<void()>& work);
  void claim(const Need& need) const;

  Job& job_;
  Workspace& workspace_;
  const Policy policy_;
  const Target& target_ = workspace_.target();
  std::string own_job_;
  bool has_several_operands_ = false;
  std::vector<Target> operand_copies_;  ///< Where one of several operands lands in a copy of its own.
  std::set<std::string> spared_;        ///< The paths of neighbours that this run reads or writes.
  std::vector<Flock> originals_;
  EndedHolds ended_;

  std::mutex mutex_;  ///< Guards the rest.
  Evictor evictor_{target_, ended_, job_.threads()};
  std::pair<std::uint32_t, Room> last_written_;  ///< The identity of the partial tree, and what it then held.
};

}  // namespace datastage
