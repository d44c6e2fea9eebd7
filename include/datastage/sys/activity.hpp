#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <string>
#include <string_view>

#include "datastage/sys/clock.hpp"

namespace datastage {

/// Marks a call that may block on storage, so that a hang can be noticed and named.
/// The texts must outlive it. One that begins inside another stands in for that, and renews it as it ends.
class Activity {
 public:
  Activity(std::string_view operation, std::string_view path);
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;
  ~Activity();

  /// The call is long, but it is getting somewhere.
  void renew();

  struct Overview {
    std::uint64_t finished = 0;  ///< Activities ended or renewed so far.
    Seconds longest{};           ///< Age of the oldest one under way.
    std::string description;     ///< Of that one: "read '/a/b'". Empty if there is none.
  };
  /// Of the whole process.
  [[nodiscard]] static Overview overview();

 private:
  std::string_view operation_;
  std::string_view path_;
  Activity* outer_;
  Clock::time_point start_ = Clock::now();
  std::list<Activity*>::iterator place_;
};

}  // namespace datastage
