#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <string>

namespace datastage {

/// Says something on stderr if the process ends before dismiss(). An MPI that cannot start
/// exits or crashes inside MPI_Init, or has the launcher kill the process, so a child process does the
/// talking.
class LastWords {
 public:
  /// A launcher kills a rank by its process group, which the child may leave. Slurm kills it all the same.
  enum class When : std::uint8_t { always, unless_killed };

  /// Does nothing for an empty `line`, or if the limits allow no further process.
  LastWords(std::string line, When when);
  LastWords(const LastWords&) = delete;
  ~LastWords() { dismiss(); }

  /// For any thread.
  void dismiss() noexcept;

 private:
  std::atomic<pid_t> child_{0};
  int lifeline_ = -1;  ///< The end of a pipe, whose closing tells the child that this process is gone.
};

}  // namespace datastage
