#pragma once

#include "datastage/comm/comm.hpp"
#include "datastage/sys/clock.hpp"

namespace datastage {

/// Times a message from each node of a lane to the next, while data goes on moving. For the main thread.
class LinkProbe {
 public:
  explicit LinkProbe(const Comm& lane);

  /// All nodes call it equally often.
  void start();
  /// Never waits. Returns whether a measurement has just finished.
  bool poll();
  [[nodiscard]] bool is_idle() const { return unanswered_ == 0 && awaited_ == 0 && has_sent_all_; }

  /// In bytes a second, or 0 before the first measurement. One that takes long shows before it is over.
  [[nodiscard]] double rate() const;

 private:
  void send_probe();

  Network& network_;
  WorldRank previous_;
  WorldRank next_;
  int unanswered_ = 0;  ///< Probes that are due to the next node. One at a time is under way.
  int awaited_ = 0;     ///< Probes that are due from the previous node.
  bool has_sent_all_ = true;
  Clock::time_point sent_;
  Seconds last_duration_{};
};

}  // namespace datastage
