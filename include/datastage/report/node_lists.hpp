#pragma once

#include <optional>
#include <string>
#include <vector>

#include "datastage/engine/engine.hpp"

namespace datastage {

/// The files of --good-nodes and --bad-nodes. The good nodes are those that end with a complete copy, so a
/// run that fails has none. The bad ones are those in whose place another node would have done better.
class NodeLists {
 public:
  explicit NodeLists(Engine& engine) : engine_{engine} {}

  /// Collective over the world. Empties the files, so that they never hold the hosts of an earlier run.
  void begin();
  /// Collective over the world. After a run that has not failed.
  void end();
  /// Writes them if the run has failed. It is a Process::ExitHook.
  void before_exit(const Outcome& outcome, bool together);

 private:
  Engine& engine_;
  std::atomic<bool> has_begun_ = false;
  bool is_wanted_ = false;  ///< The same on every rank.
};

}  // namespace datastage
