#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "datastage/sys/clock.hpp"
#include "datastage/sys/error.hpp"

namespace datastage {

/// Marks one call that may block, so that a hang can be noticed and named. File and the DAOS container make
/// one for each of their calls, so their users need none.
class Activity {
 public:
  /// The operation of calls that flush dirty pages. One such call may write many gigabytes, so it counts as
  /// making progress while the machine's dirty pages fall.
  static constexpr std::string_view sync = "sync";

  /// The call is on `path`, or on its entry `name`. The texts must outlive the activity. `blame` is
  /// the status that its failure would have.
  Activity(std::string_view operation, std::string_view path, std::string_view name = {},
           Exit blame = Exit::transport);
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

  /// While one lives, the calls of its thread may hang without harm, because another node can do their work.
  class Dispensable {
   public:
    Dispensable();
    Dispensable(const Dispensable&) = delete;
    Dispensable& operator=(const Dispensable&) = delete;
    ~Dispensable();
  };
  /// Has all calls that are under way count as dispensable.
  static void dispense_with_calls_under_way();

  struct Call {
    Seconds age{};
    std::string description;  ///< "read '/a/b'". Empty if there is no such call.
    Exit blame = Exit::transport;
  };
  struct Overview {
    std::uint64_t progress = 0;  ///< Rises whenever a call ends.
    Call oldest;                 ///< Of the calls under way, other than those below.
    Call oldest_dispensable;
  };
  /// Of the whole process.
  [[nodiscard]] static Overview overview();

 private:
  std::string_view operation_;
  std::string_view path_;
  std::string_view name_;
  Exit blame_;
  bool is_dispensable_;
  Clock::time_point start_ = Clock::now();
  const Activity* outer_ = nullptr;
};

}  // namespace datastage
