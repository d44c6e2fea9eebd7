#include "datastage/job/progress.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "datastage/sys/environment.hpp"
#include "datastage/sys/error.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

using namespace std::chrono_literals;

constexpr const char* clear_line = "\r\x1b[K";

/// Open MPI gives a rank a pipe, and passes what it reads on to the stderr of mpirun, rank 0's parent.
bool stderr_reaches_terminal() {
  if (isatty(STDERR_FILENO) != 0) return true;
  std::error_code ignored;
  const auto of_parent = std::filesystem::read_symlink(fmt::format("/proc/{}/fd/2", getppid()), ignored);
  return environment("OMPI_COMM_WORLD_RANK") && of_parent.parent_path() == "/dev/pts";
}

}  // namespace

ProgressMeter::ProgressMeter() : terminal_{stderr_reaches_terminal()}, due_{terminal_ ? 500ms : 5s} {}

void ProgressMeter::show(Progress progress) {
  const Seconds elapsed = since(start_);
  if (elapsed < due_ || progress.done_bytes == 0) return;
  due_ = elapsed + (terminal_ ? 200ms : std::clamp<Seconds>(elapsed / 2, 10s, 300s));

  const auto done = static_cast<double>(progress.done_bytes);
  const auto total = static_cast<double>(progress.total_bytes);
  const double rate = done / elapsed.count();
  const auto left = static_cast<std::uint64_t>(std::round((total - done) / rate));
  const std::string line = fmt::format("datastage: {} of {} ({:.0f}%), {:.2f} GB/s, {}:{:02} left",
                                       format_size(progress.done_bytes), format_size(progress.total_bytes),
                                       100 * done / total, rate / 1e9, left / 60, left % 60);
  if (!terminal_) return say(line);
  fmt::print(stderr, "{}{}", clear_line, line);
  visible_ = true;
}

ProgressMeter::~ProgressMeter() {
  if (visible_) std::fputs(clear_line, stderr);
}

}  // namespace datastage
