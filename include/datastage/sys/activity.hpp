#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "datastage/sys/clock.hpp"

namespace datastage {

/// Marks one call that may block, so that a hang can be noticed and named. File and the DAOS container make
/// one for each of their calls, so their users need none.
class Activity {
 public:
  /// The operation of calls that flush dirty pages. One such call may write many gigabytes, so it counts as
  /// making progress while the machine's dirty pages fall.
  static constexpr std::string_view sync = "sync";

  /// The call is on `path`, or on its entry `name`. The texts must outlive the activity.
  Activity(std::string_view operation, std::string_view path, std::string_view name = {});
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;
  ~Activity();

  /// While one lives, the calls of its thread are not watched and do not count as progress. It is for
  /// bookkeeping that goes on even when the job is stuck.
  class Unwatched {
   public:
    Unwatched();
    Unwatched(const Unwatched&) = delete;
    Unwatched& operator=(const Unwatched&) = delete;
    ~Unwatched();
  };

  struct Overview {
    std::uint64_t progress = 0;  ///< Rises whenever a call ends.
    Seconds longest{};           ///< The age of the oldest call under way.
    std::string description;     ///< Of that call: "read '/a/b'". Empty if there is none.
  };
  /// Of the whole process.
  [[nodiscard]] static Overview overview();

 private:
  std::string_view operation_;
  std::string_view path_;
  std::string_view name_;
  Clock::time_point start_ = Clock::now();
  const Activity* outer_ = nullptr;
};

}  // namespace datastage
