#pragma once

#include "datastage/engine/engine.hpp"
#include "datastage/sink/room.hpp"
#include "datastage/stage/obstacles.hpp"

namespace datastage {

/// One lane's part of a node's leftovers. The methods stand in the order in which a run calls them.
class Leftovers {
 public:
  Leftovers(Job& job, const Workload& workload, const Store& store, Removal removal)
      : job_{job}, workload_{workload}, store_{store}, removal_{removal} {}

  /// A row whose path this run does not stage on this node.
  void add_candidate(const Row& row, std::string_view path, bool is_dealt_away);
  /// Collective over the world. Forgets the candidates that lie in an operand. A source may lie inside its
  /// copy, and is then the user's, whoever wrote it.
  void spare_sources();
  /// Forgets the candidates that are gone, or that somebody has changed.
  void check_candidates();
  /// Collective over the world. Settles each one's fate, or ends the job where the rules refuse to.
  /// `still_staged` are this lane's files that are no leftovers, but that an earlier run staged too.
  void decide(FileCount still_staged);

  /// What removing them before the copy would free, if that is allowed.
  [[nodiscard]] Room removable_early() const;
  [[nodiscard]] const Obstacles& obstacles() const { return obstacles_; }

  /// Collective over the world. Removes those that are to go, if `on_this_node`, and says so even with -q.
  void remove(bool on_this_node);
  /// Collective over the world. Names those that a run would remove.
  void name_doomed() const;
  /// Collective over the world. Names those that stay.
  void name_kept() const;

  /// Sorted by path.
  [[nodiscard]] const std::vector<Leftover>& all() const { return leftovers_; }

 private:
  [[nodiscard]] std::optional<Error> find_refusal(FileCount tree, FileCount doomed) const;
  void remove_directories(bool on_this_node);
  /// Collective over the world. The lines of the first node that has any.
  [[nodiscard]] std::string lines_about(const std::function<std::string(const Leftover&)>& line_for) const;

  Job& job_;
  const Workload& workload_;
  const Store& store_;
  const Removal removal_;
  std::vector<Leftover> leftovers_;
  Obstacles obstacles_{job_, store_};
  bool any_in_job_ = false;
};

/// Collective over the world. Finds out why this run does not stage each of `leftovers`, which are sorted.
/// Two nodes look for each in the source, because one node's view must not make data vanish.
void find_absences(Job& job, const Workload& workload, Removal removal, std::vector<Leftover>& leftovers);

}  // namespace datastage
