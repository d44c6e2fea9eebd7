#include "datastage/sys/activity.hpp"

#include <fmt/core.h>

#include <mutex>
#include <utility>

#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

struct ActivityBoard {
  std::mutex mutex;
  std::list<Activity*> oldest_first;
  std::uint64_t finished = 0;
} activity_board;

thread_local Activity* innermost_activity = nullptr;

}  // namespace

Activity::Activity(std::string_view operation, std::string_view path)
    : operation_{operation}, path_{path}, outer_{std::exchange(innermost_activity, this)} {
  if (outer_ != nullptr) {
    place_ = outer_->place_;
    renew();
    return;
  }
  std::list<Activity*> node{this};
  place_ = node.begin();
  const std::lock_guard lock{activity_board.mutex};
  activity_board.oldest_first.splice(activity_board.oldest_first.end(), node);
}

Activity::~Activity() {
  innermost_activity = outer_;
  if (outer_ != nullptr) {
    outer_->renew();
    return;
  }
  const std::lock_guard lock{activity_board.mutex};
  activity_board.oldest_first.erase(place_);
  ++activity_board.finished;
}

void Activity::renew() {
  auto& [mutex, oldest_first, finished] = activity_board;
  const std::lock_guard lock{mutex};
  start_ = Clock::now();
  *place_ = this;
  oldest_first.splice(oldest_first.end(), oldest_first, place_);
  ++finished;
}

Activity::Overview Activity::overview() {
  const std::lock_guard lock{activity_board.mutex};
  if (activity_board.oldest_first.empty()) return {activity_board.finished};
  const Activity& oldest = *activity_board.oldest_first.front();
  return {activity_board.finished, since(oldest.start_),
          fmt::format("{} {}", oldest.operation_, quote(oldest.path_))};
}

}  // namespace datastage
