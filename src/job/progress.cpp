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
/// The rate is that of the later half of the run so far, within these bounds.
constexpr Seconds least_rate_window = 1s;
constexpr Seconds longest_rate_window = 60s;
constexpr std::size_t least_rate_marks = 4;

/// Open MPI gives a rank a pipe, and passes what it reads on to the stderr of mpirun, rank 0's parent.
bool stderr_reaches_terminal() {
  if (isatty(STDERR_FILENO) != 0) return true;
  std::error_code ignored;
  const auto of_parent = std::filesystem::read_symlink(fmt::format("/proc/{}/fd/2", getppid()), ignored);
  return environment("OMPI_COMM_WORLD_RANK") && of_parent.parent_path() == "/dev/pts";
}

}  // namespace

void ProgressEstimate::note(Seconds now, Progress progress) {
  if (progress.done_bytes > progress_.done_bytes) marks_.push_back({now, progress.done_bytes});
  now_ = now;
  progress_ = progress;
  const Seconds window = std::clamp<Seconds>(now / 2, least_rate_window, longest_rate_window);
  while (marks_.size() > least_rate_marks && now - marks_[1].time >= window) marks_.pop_front();
}

std::optional<double> ProgressEstimate::rate() const {
  if (marks_.size() < least_rate_marks || now_ - marks_.front().time < least_rate_window) return std::nullopt;
  // Bytes arrive in lumps. The time since the last one counts only once the next is overdue.
  const Seconds span = marks_.back().time - marks_.front().time;
  const Seconds usual_gap = span / (marks_.size() - 1);
  const Seconds overdue = std::max(now_ - marks_.back().time - usual_gap, Seconds{});
  return static_cast<double>(marks_.back().done_bytes - marks_.front().done_bytes) / (span + overdue).count();
}

std::string ProgressEstimate::text() const {
  const auto done = static_cast<double>(progress_.done_bytes);
  const auto total = static_cast<double>(progress_.total_bytes);
  std::string line = fmt::format("{} of {} ({:.0f}%)", format_size(progress_.done_bytes),
                                 format_size(progress_.total_bytes), std::floor(100 * done / total));
  if (const auto bytes_per_second = rate()) {
    const auto left = static_cast<std::uint64_t>(std::ceil((total - done) / *bytes_per_second));
    line += fmt::format(", {}/s, {}:{:02} left", format_size(static_cast<std::uint64_t>(*bytes_per_second)),
                        left / 60, left % 60);
  }
  return line;
}

ProgressMeter::ProgressMeter() : terminal_{stderr_reaches_terminal()}, due_{terminal_ ? 500ms : 5s} {}

void ProgressMeter::show(Progress progress) {
  const Seconds elapsed = since(start_);
  estimate_.note(elapsed, progress);
  if (elapsed < due_ || progress.done_bytes == 0) return;
  due_ = elapsed + (terminal_ ? 200ms : std::clamp<Seconds>(elapsed / 2, 10s, 300s));

  const std::string line = "datastage: " + estimate_.text();
  if (!terminal_) return say(line);
  fmt::print(stderr, "{}{}", clear_line, line);
  visible_ = true;
}

ProgressMeter::~ProgressMeter() {
  if (visible_) std::fputs(clear_line, stderr);
}

}  // namespace datastage
