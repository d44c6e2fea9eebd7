#pragma once

#include <string>
#include <vector>

#include "datastage/topology/planner.hpp"

// The environment variables by which communication libraries are told which NICs to use.

namespace datastage {

/// What can be known of the libraries before they start.
struct CommStack {
  bool cray_mpich = false;
  /// UCX since 1.19 and Open MPI since 5 refuse a TCP peer unless it has a route through their own interface.
  bool ucx_checks_routes = true;
  bool open_mpi_checks_routes = true;
  bool open_mpi_lists_interfaces = false;  ///< In a configuration file. A second list would be an error.
};

[[nodiscard]] CommStack detect_comm_stack(const Rails& rails);

/// Whether the user has confined MPI to TCP, so that naming an RDMA device would leave it with none.
[[nodiscard]] bool confined_to_tcp();

struct Setting {
  std::string name;
  std::string value;

  /// NAME=VALUE, safe to print.
  [[nodiscard]] std::string text() const;
};

/// What keeps this local rank's traffic on its ports, and lets it reach every other rank. A pure function.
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
