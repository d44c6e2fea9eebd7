#pragma once

#include <map>
#include <set>

#include "datastage/cache/users.hpp"
#include "datastage/sink/room.hpp"

namespace datastage {

/// A copy that may be evicted.
struct Victim {
  Target copy;
  Timestamp last_use;
  Room room;  ///< What that would free.
  bool is_published = false;

  /// "'/local/a' (3.0 GiB, last used 2027-01-04 18:36)"
  [[nodiscard]] std::string describe() const;
};

struct EvictionPlan {
  std::vector<Victim> victims;  ///< The least recently used first.
  Room room;                    ///< What they free together.
  bool is_enough = false;
  std::vector<std::string> obstacles;  ///< Why other copies must stay.
};

/// Chooses and removes the copies beside one run's destination. For one thread at a time.
class Evictor {
 public:
  /// `own` is the run's own tree. The work stops once `cancellable` is cancelled.
  Evictor(const Target& own, const EndedHolds& ended, const ThreadPool& cancellable)
      : own_{own}, ended_{ended}, cancellable_{cancellable} {}

  /// Takes the least recently used of `copies` that nobody uses, until what they free `is_enough`. It changes
  /// nothing.
  [[nodiscard]] EvictionPlan plan(const std::vector<Target>& copies,
                                  const std::function<bool(Room)>& is_enough);
  /// Returns false, and changes nothing, if somebody has begun to use the copy since the plan was made.
  /// No later plan has it.
  [[nodiscard]] bool evict(const Victim& victim);

 private:
  [[nodiscard]] Users users_of(const std::vector<Target>& copies) const;
  [[nodiscard]] bool is_being_staged(const Target& copy, bool has_its_lock) const;
  /// Nothing if evicting it would only lose its record.
  [[nodiscard]] std::optional<Victim> assess(const Target& copy, Timestamp last_use);
  [[nodiscard]] ThreadPool& threads();

  const Target& own_;
  const EndedHolds& ended_;
  const ThreadPool& cancellable_;
  std::optional<ThreadPool> threads_;  ///< Its own, since it may be called from a task of the job's.
  std::map<std::pair<std::string, Timestamp>, std::optional<Victim>> assessed_;  ///< By state and last use.
  std::set<std::string> tried_;                                                  ///< By state.
};

}  // namespace datastage
