#pragma once

#include <map>

#include "datastage/cache/slurm_holds.hpp"

namespace datastage {

/// A lock of flock(2) on a file or a directory. It is how a job without Slurm holds a copy.
class Flock {
 public:
  enum class Mode : std::uint8_t { shared, exclusive };

  /// Does not wait. Where there is nothing that can be locked, it succeeds.
  Flock(const std::string& path, Mode mode);
  /// Whether nobody's lock was in the way.
  [[nodiscard]] explicit operator bool() const { return !is_refused_; }

 private:
  File file_;
  bool is_refused_ = false;
};

/// The state directories whose jobs and runs may use the tree: its own, and those of the directory above it.
[[nodiscard]] std::vector<Target> states_around(const Target& copy);
/// The holds in those, but for `ignored_job`.
[[nodiscard]] std::vector<SlurmHold> slurm_holds_around(const std::vector<Target>& copies,
                                                        const std::string& ignored_job);

/// Tells who uses the copies of a node, in words such as "Slurm job 12" and "process 34 (flock)".
class Users {
 public:
  /// `ignored_job` is the Slurm job that asks, if its own holds are not to count.
  Users(const EndedHolds& ended, std::string ignored_job)
      : ended_{ended}, ignored_job_{std::move(ignored_job)} {}

  /// From now on, the processes that now have a file open below `directory` count too.
  void look_for_open_files(const std::string& directory);

  [[nodiscard]] std::vector<std::string> of(const Target& copy) const;
  /// For a caller that has the exclusive Flock on the copy.
  [[nodiscard]] std::vector<std::string> besides_flock_of(const Target& copy) const;

 private:
  [[nodiscard]] std::vector<std::string> jobs_holding(const Target& state) const;
  [[nodiscard]] std::optional<std::string> process_reading(const Target& copy) const;

  const EndedHolds& ended_;
  std::string ignored_job_;
  std::map<std::string, std::string> open_files_;
};

/// Locks everyone out of the copy who would hold it by flock. It tries for a moment, because other runs of
/// datastage take that lock too, only to see whether they can.
[[nodiscard]] Flock shut_out_holders(const Target& copy);

/// "A, B, C and 4 more"
[[nodiscard]] std::string format_users(const std::vector<std::string>& users);

}  // namespace datastage
