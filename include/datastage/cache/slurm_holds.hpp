#pragma once

#include <set>
#include <string>
#include <vector>

#include "datastage/job/job.hpp"
#include "datastage/sink/workspace.hpp"

// A Slurm job that stages a copy leaves its id in the state directory. Between two steps, a job may have no
// process on a node, so only Slurm's controller knows whether it has ended.

namespace datastage {

struct SlurmHold {
  std::string job;
  std::string boot;  ///< The node's boot_id().
  std::string node;  ///< Slurm's name for it, if that is known. A requeued job may have moved to others.
  Timestamp placed;

  auto operator<=>(const SlurmHold&) const = default;
};

/// Collective over the world. The id of the Slurm job that the run is part of, or "".
[[nodiscard]] std::string own_slurm_job(const Cluster& cluster);

[[nodiscard]] std::vector<SlurmHold> slurm_holds_on(const Target& copy);
void place_slurm_hold(const File& state, const std::string& job);
void remove_slurm_hold(const File& state, const std::string& job);

/// Which holds are known to be over. Any other hold stands.
class EndedHolds {
 public:
  /// Collective over the world. Finds out about the holds that each node's leader passes, with at most one
  /// request to Slurm for the whole job. The node's other lanes learn the answer too.
  void ask_about(Job& job, const std::vector<SlurmHold>& holds);

  [[nodiscard]] bool contains(const SlurmHold& hold) const { return ended_.contains(hold); }
  /// Why Slurm has not answered, or "".
  [[nodiscard]] const std::string& doubt() const { return doubt_; }

 private:
  std::set<SlurmHold> ended_;
  std::string doubt_;
};

}  // namespace datastage
