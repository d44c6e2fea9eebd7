#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

namespace datastage {

/// Slurm's jobs at one moment.
class SlurmQueue {
 public:
  /// Runs squeue.
  SlurmQueue();

  [[nodiscard]] bool is_installed() const { return is_installed_; }
  /// Why squeue has failed, or "".
  [[nodiscard]] const std::string& trouble() const { return trouble_; }
  /// Whether the job is known to have ended, or not to run on `node` any more. `node` may be empty.
  [[nodiscard]] bool has_left(const std::string& job, const std::string& node);

 private:
  struct RunningJob {
    std::string node_list;  ///< Such as "gpu[01-03]".
    std::optional<std::set<std::string, std::less<>>> nodes;
  };

  bool is_installed_ = true;
  std::string trouble_;
  std::map<std::string, RunningJob, std::less<>> running_;
};

}  // namespace datastage
