#pragma once

#include <sys/types.h>

#include <atomic>
#include <string>

namespace datastage {

/// Says something on stderr if the process ends before dismiss(), however it ends. An MPI that cannot start
/// exits or crashes inside MPI_Init, or has the launcher kill the process, so a child process does the
/// talking.
class LastWords {
 public:
  /// Does nothing for an empty `line`, or if the limits allow no further process.
  explicit LastWords(std::string line);
  LastWords(const LastWords&) = delete;
  ~LastWords() { dismiss(); }

  /// For any thread.
  void dismiss() noexcept;

 private:
  std::atomic<pid_t> child_{0};
  int lifeline_ = -1;  ///< The end of a pipe, whose closing tells the child that this process is gone.
};

}  // namespace datastage
