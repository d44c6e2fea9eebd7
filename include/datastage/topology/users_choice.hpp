#pragma once

#include <vector>

#include "datastage/topology/comm_stack.hpp"
#include "datastage/topology/library_settings.hpp"

// How our settings yield to those of the user and the site.

namespace datastage {

struct AppliedSettings {
  std::vector<Setting> made;
  std::vector<Setting> kept;  ///< The user's own, which stood in the way of one of ours.
};

/// Puts `settings` in the environment. The user's own stay, unless `overrule` and they can be overruled.
[[nodiscard]] AppliedSettings apply_settings(const std::vector<Setting>& settings, bool overrule);

/// The ports that the user confines MPI to; none if the choice is left open.
[[nodiscard]] std::vector<Port> ports_chosen_by_user(const Machine& machine, MpiFamily mpi);

}  // namespace datastage
