#include "datastage/schedule/slow_nodes.hpp"

#include <algorithm>
#include <cmath>

namespace datastage {
namespace {

constexpr Seconds check_interval{0.25};
/// A node must look slow for this long, and for a part of the run so far, since disks and links do pause.
constexpr Seconds least_suspicion{0.7};
constexpr double part_of_run_suspected = 1.0 / 16;
/// Going on without a node takes about this long.
constexpr double restart_seconds = 0.5;
constexpr double most_slowdown = 2;

/// A rate that has not been measured limits nothing.
double or_unlimited(double rate) { return rate > 0 ? rate : HUGE_VAL; }

/// The bytes a second that the lane could move through a node's link. The better of its two measurements
/// counts, since the other may be the fault of a neighbour.
double link_limit(const Readers& readers, NodeId node) {
  const int nodes = readers.size();
  const NodeId previous{(node.value() + nodes - 1) % nodes};
  const double rate =
      std::max(or_unlimited(readers[node].rates.link), or_unlimited(readers[previous].rates.link));
  return rate * nodes / (nodes - 1);
}

}  // namespace

void SlowNodes::check(const Readers& readers, const Progress& progress, std::vector<Notice>& out) {
  if (spares_ == 0 || progress.elapsed < checked_.elapsed + check_interval) return;
  checked_ = progress;
  const Seconds suspicion = std::max(least_suspicion, progress.elapsed * part_of_run_suspected);
  if (progress.elapsed - next_window_start_.elapsed > 2 * suspicion) {
    window_start_ = next_window_start_;
    next_window_start_ = progress;
  }
  const double rate = static_cast<double>(progress.done_bytes - window_start_.done_bytes) /
                      (progress.elapsed - window_start_.elapsed).count();

  const bool is_held_back = rate * most_slowdown < readers.capacity().rate;
  std::vector<Notice> suspects =
      is_held_back ? find_suspects(readers, progress, rate) : std::vector<Notice>{};
  const auto is_new = [&](const Notice& suspect) {
    return std::ranges::count(suspects_, suspect.node, &Notice::node) == 0;
  };
  const bool is_first_sight = !suspects.empty() && std::ranges::all_of(suspects, is_new);
  if (is_first_sight) suspected_since_ = progress.elapsed;
  suspects_ = std::move(suspects);

  // A suspect is measured a second time before it is dropped.
  if (is_held_back && (progress.elapsed >= next_probe_ || is_first_sight) && readers.size() > 2) {
    out.push_back({.kind = Notice::Kind::probe_links});
    next_probe_ = progress.elapsed + std::max(Seconds{1}, progress.elapsed / 4);
  }
  if (suspects_.empty() || progress.elapsed - suspected_since_ < suspicion) return;
  out.insert(out.end(), suspects_.begin(), suspects_.end());
  spares_ = 0;
}

std::vector<Notice> SlowNodes::find_suspects(const Readers& readers, const Progress& progress,
                                             double rate) const {
  struct Limit {
    double rate;
    Notice notice;
  };
  std::vector<Limit> limits;
  for (NodeId node; node.value() < readers.size(); ++node) {
    const double link = link_limit(readers, node);
    const double disk = or_unlimited(readers[node].rates.disk);
    const Notice::Kind kind = link < disk ? Notice::Kind::drop_for_nic : Notice::Kind::drop_for_disk;
    limits.push_back({std::min(link, disk), {kind, node}});
  }
  std::ranges::sort(limits, {}, &Limit::rate);

  const auto left_bytes = static_cast<double>(progress.total_bytes - progress.done_bytes);
  const auto run_seconds = [&](double at_rate) {
    return progress.elapsed.count() + left_bytes / std::max(at_rate, 1.0);
  };
  const double seconds_with_all = run_seconds(std::max(rate, limits.front().rate));
  // The fewest nodes whose loss would halve the run.
  std::vector<Notice> suspects;
  for (int count = 1; count <= std::min(spares_, readers.size() - 1); ++count) {
    suspects.push_back(limits[count - 1].notice);
    const auto sees_source = [&](const Limit& limit) { return readers[limit.notice.node].sees_source; };
    if (std::ranges::none_of(std::span{limits}.subspan(count), sees_source)) break;
    const double seconds =
        restart_seconds + run_seconds(std::min(readers.capacity().rate, limits[count].rate));
    for (Notice& suspect : suspects) suspect.slowdown = seconds_with_all / seconds;
    if (seconds_with_all > most_slowdown * seconds) return suspects;
  }
  return {};
}

}  // namespace datastage
