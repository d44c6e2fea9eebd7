#pragma once

#include <algorithm>
#include <bit>
#include <deque>

#include "datastage/sys/clock.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {

/// Finds the message size that suits what limits a lane.
///
/// Short messages keep a TCP link fullest, since long ones wait for a rendezvous behind the data. But they
/// cost more CPU time: more calls, and a copy inside MPI. So messages grow with the rate once MPI keeps a
/// thread busy.
class Pace {
 public:
  /// RDMA pays a handshake for each message, and at 50 GB/s a MiB hides it.
  explicit Pace(bool rdma) : least_bytes_{rdma ? 1_MiB : 128_KiB} {}

  void note_time_in_mpi(Seconds time) { time_in_mpi_ += time; }

  void note_round(std::uint64_t bytes, Clock::time_point finished) {
    marks_.push_back({finished, time_in_mpi_, bytes + (marks_.empty() ? 0 : marks_.back().total_bytes)});
    if (marks_.size() > rounds_watched) marks_.pop_front();
  }

  [[nodiscard]] std::uint64_t message_bytes() const {
    if (marks_.size() < rounds_watched) return least_bytes_;
    const Seconds span = std::max<Seconds>(marks_.back().time - marks_.front().time, message_time);
    if (marks_.back().time_in_mpi - marks_.front().time_in_mpi < busy_fraction * span) return least_bytes_;
    const auto bytes = static_cast<double>(marks_.back().total_bytes - marks_.front().total_bytes);
    return bounded(std::bit_floor(static_cast<std::uint64_t>(bytes * (message_time / span))));
  }

  [[nodiscard]] std::uint64_t bounded(std::uint64_t bytes) const {
    return std::clamp(bytes, least_bytes_, 2_MiB);
  }

 private:
  /// More than are ever under way, since those may finish at once.
  static constexpr std::size_t rounds_watched = 12;
  static constexpr Seconds message_time = std::chrono::milliseconds{4};
  static constexpr double busy_fraction = 0.55;

  struct Mark {
    Clock::time_point time;
    Seconds time_in_mpi;
    std::uint64_t total_bytes;
  };

  std::uint64_t least_bytes_;
  Seconds time_in_mpi_{};
  std::deque<Mark> marks_;
};

}  // namespace datastage
