#pragma once

#include <string>
#include <vector>

#include "datastage/topology/comm_stack.hpp"
#include "datastage/topology/planner.hpp"

// The environment variables by which communication libraries are told which NICs to use.

namespace datastage {

struct Setting {
  std::string name;
  std::string value;

  /// NAME=VALUE, safe to print.
  [[nodiscard]] std::string text() const;
};

/// What keeps this local rank's traffic on its ports. A pure function.
[[nodiscard]] std::vector<Setting> nic_settings(const Machine& machine, const Rails& rails,
                                                const std::vector<RankBinding>& plan, int rank,
                                                const CommStack& stack);

struct AppliedSettings {
  std::vector<Setting> made;
  std::vector<Setting> kept;  ///< The user's own, which stood in the way of one of ours.
};

/// Puts `settings` in the environment. The user's own stay, unless `overrule`.
[[nodiscard]] AppliedSettings apply_settings(const std::vector<Setting>& settings, bool overrule);

/// The ports that the user's environment confines MPI to; none if it leaves the choice open.
[[nodiscard]] std::vector<Port> ports_chosen_by_user(const Machine& machine);

}  // namespace datastage
