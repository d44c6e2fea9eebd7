#pragma once

#include <map>

#include "datastage/job/job.hpp"
#include "datastage/stage/leftover.hpp"
#include "datastage/stage/store.hpp"

namespace datastage {

/// The directories on a node that must give way to a file or a link, and the files that must give way to a
/// directory. cp would refuse. datastage replaces one if it consists of leftovers alone.
class Obstacles {
 public:
  Obstacles(Job& job, const Store& store) : job_{job}, store_{store} {}

  /// The paths of those that this lane's entries meet.
  [[nodiscard]] std::vector<std::string_view> of_this_lane() const;
  /// Collective over the world. Marks the `leftovers` that are part of one. Ends the job if one holds
  /// anything else.
  void account_for(std::vector<Leftover>& leftovers);
  /// For any thread. Of the obstacle for `path`, which is now at `place`, the first entry that is no leftover
  /// or is no longer as it was.
  [[nodiscard]] std::optional<std::string> find_non_leftover(const Place& place, std::string_view path) const;

 private:
  void mark_parts(std::vector<Leftover>& leftovers) const;
  void require_only_leftovers(std::string_view path, TreeCursor& published) const;

  Job& job_;
  const Store& store_;
  std::map<std::string, Status, std::less<>> parts_;  ///< The leftovers in the obstacles of all lanes.
};

}  // namespace datastage
