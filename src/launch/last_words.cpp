#include "datastage/launch/last_words.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

namespace datastage {
namespace {

/// For the child of a fork, so it makes nothing but system calls.
[[noreturn]] void say_after_end_of(int pipe, const std::string& line) {
  char byte = 0;
  while (read(pipe, &byte, 1) < 0 && errno == EINTR) continue;
  _exit(write(STDERR_FILENO, line.data(), line.size()) < 0 ? 1 : 0);
}

}  // namespace

LastWords::LastWords(std::string line, When when) {
  std::array<int, 2> ends{};
  if (line.empty() || pipe2(ends.data(), O_CLOEXEC) != 0) return;
  const auto [reading_end, writing_end] = ends;
  line += '\n';
  const pid_t child = fork();
  if (child == 0) {
    if (when == When::always) setsid();
    close(writing_end);
    say_after_end_of(reading_end, line);
  }
  close(reading_end);
  if (child < 0) {
    close(writing_end);
    return;
  }
  lifeline_ = writing_end;
  child_ = child;
}

void LastWords::dismiss() noexcept {
  const pid_t child = child_.exchange(0);
  if (child == 0) return;
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  close(lifeline_);
}

}  // namespace datastage
