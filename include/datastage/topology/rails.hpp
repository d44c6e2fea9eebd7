#pragma once

#include <string>
#include <vector>

#include "datastage/topology/machine.hpp"

namespace datastage {

/// A position in the node's wiring, which is the same on every node of a kind.
struct Rail {
  Port port;
  bool usable = true;  ///< A dead or slow port keeps its position, so that the other lanes keep theirs.
};

/// The ports that a job should use.
struct Rails {
  std::vector<Rail> all;           ///< Of one fabric, in an order that does not depend on device names.
  std::vector<std::string> notes;  ///< Which ports were passed over, and why.
  bool are_named = false;          ///< By the user.

  [[nodiscard]] std::vector<Port> usable() const;
  /// Whether the usable ports lie in different subnets, so that one may not reach the others' peers.
  [[nodiscard]] bool separate() const;
};

/// The live, fast compute ports of the fabric with the most bandwidth. RDMA beats TCP, unless `tcp_only`.
[[nodiscard]] Rails choose_rails(const Machine& machine, bool tcp_only = false);

/// The ports in a list as typed, in its order. Throws Error unless they exist, share a fabric and one is up.
[[nodiscard]] Rails named_rails(const Machine& machine, std::string_view list);

}  // namespace datastage
