#pragma once

#include <atomic>
#include <map>
#include <optional>

#include "datastage/comm/comm.hpp"
#include "datastage/launch/watchdog.hpp"

namespace datastage {

/// Finds out which rank holds up a collective. Once one is overdue, every rank that still runs says so to its
/// parent in the world's tree. A parent that hears nothing from a child passes that rank's number up to rank
/// 0, and rank 0 is watched by its last child. A healthy job sends nothing.
class RollCall {
 public:
  RollCall(const Watchdog& watchdog, const Comm& world);

  /// For the main thread, while it waits.
  void poll();
  /// For the main thread. Takes in the messages that have come.
  void listen();
  /// For the main thread. This rank is about to fall silent, and will say why itself.
  void sign_off();

  // For any thread:
  [[nodiscard]] bool has_any_signed_off() const { return has_any_signed_off_; }
  [[nodiscard]] std::optional<WorldRank> silent_rank() const;

 private:
  enum class News : std::uint8_t { present, silent, signed_off };

  [[nodiscard]] Seconds interval() const { return watchdog_.limit() / 8; }
  void send(WorldRank receiver, WorldRank about, News news);
  void suspect(WorldRank rank);

  const Watchdog& watchdog_;
  Network& network_;
  const std::optional<WorldRank> parent_;
  std::optional<WorldRank> watcher_;
  std::map<WorldRank, Clock::time_point> last_heard_;  ///< Of the ranks that this one watches.
  Clock::time_point last_call_;
  std::atomic<Clock::time_point> suspected_at_{};
  std::atomic<WorldRank> suspect_{};
  std::atomic<bool> has_any_signed_off_{false};
};

}  // namespace datastage
