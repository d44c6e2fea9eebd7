#include "datastage/sys/activity.hpp"

#include <fmt/core.h>

#include <mutex>

#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

struct ActivityBoard {
  std::mutex mutex;
  std::list<Activity*> oldest_first;
  std::uint64_t finished = 0;
} activity_board;

}  // namespace

Activity::Activity(std::string_view operation, std::string_view path) : operation_{operation}, path_{path} {
  std::list<Activity*> node{this};
  place_ = node.begin();
  const std::lock_guard lock{activity_board.mutex};
  activity_board.oldest_first.splice(activity_board.oldest_first.end(), node);
}

Activity::~Activity() {
  const std::lock_guard lock{activity_board.mutex};
  activity_board.oldest_first.erase(place_);
  ++activity_board.finished;
}

void Activity::renew() {
  auto& [mutex, oldest_first, finished] = activity_board;
  const std::lock_guard lock{mutex};
  start_ = Clock::now();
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
