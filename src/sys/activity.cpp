#include "datastage/sys/activity.hpp"

#include <fmt/core.h>

#include <deque>
#include <mutex>
#include <utility>

#include "datastage/sys/path.hpp"
#include "datastage/sys/proc.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// Each thread has its own, so that the calls of different threads share no lock.
struct alignas(64) ThreadCalls {
  std::mutex mutex;
  const Activity* current = nullptr;
  std::uint64_t finished = 0;
};

/// Watches the machine's dirty pages on behalf of the syncs under way.
class FlushGauge {
 public:
  /// When the dirty pages last fell to a new low since `sync_start`, or else `sync_start`.
  Clock::time_point last_progress(Clock::time_point sync_start) {
    constexpr Seconds interval{0.25};
    if (since(sync_start) > interval && since(measured_) > interval) {
      const Activity::Unwatched unwatched;
      if (measured_ < sync_start) lowest_bytes_ = UINT64_MAX;
      measured_ = Clock::now();
      const std::uint64_t dirty = meminfo_bytes("Dirty").value_or(0) + meminfo_bytes("Writeback").value_or(0);
      if (dirty + 1_MiB < lowest_bytes_) {
        lowest_bytes_ = dirty;
        fell_ = measured_;
        ++falls;
      }
    }
    return std::max(sync_start, fell_);
  }

  std::uint64_t falls = 0;

 private:
  Clock::time_point measured_;
  Clock::time_point fell_;
  std::uint64_t lowest_bytes_ = UINT64_MAX;
};

struct ActivityBoard {
  std::mutex mutex;
  std::deque<ThreadCalls> threads;
  std::vector<ThreadCalls*> vacant;
  FlushGauge flush;
  Clock::time_point dispensable_before;
};

/// Never destroyed: threads that hang in a file system outlive main().
ActivityBoard& activity_board() {
  static auto* const board = new ActivityBoard;
  return *board;
}

/// A thread's place on the board.
struct BoardPlace {
  BoardPlace() {
    ActivityBoard& board = activity_board();
    const std::lock_guard lock{board.mutex};
    if (board.vacant.empty()) board.vacant.push_back(&board.threads.emplace_back());
    calls = board.vacant.back();
    board.vacant.pop_back();
  }
  BoardPlace(const BoardPlace&) = delete;
  ~BoardPlace() {
    const std::lock_guard lock{activity_board().mutex};
    activity_board().vacant.push_back(calls);
  }

  ThreadCalls* calls;
};

ThreadCalls& own_calls() {
  thread_local const BoardPlace place;
  return *place.calls;
}

thread_local int unwatched_depth = 0;
thread_local int dispensable_depth = 0;

}  // namespace

Activity::Unwatched::Unwatched() { ++unwatched_depth; }
Activity::Unwatched::~Unwatched() { --unwatched_depth; }

Activity::Dispensable::Dispensable() { ++dispensable_depth; }
Activity::Dispensable::~Dispensable() { --dispensable_depth; }

void Activity::dispense_with_calls_under_way() {
  const std::lock_guard lock{activity_board().mutex};
  activity_board().dispensable_before = Clock::now();
}

Activity::Activity(std::string_view operation, std::string_view path, std::string_view name, Exit blame)
    : operation_{operation}, path_{path}, name_{name}, blame_{blame}, is_dispensable_{dispensable_depth > 0} {
  if (unwatched_depth > 0) return;
  ThreadCalls& calls = own_calls();
  const std::lock_guard lock{calls.mutex};
  outer_ = std::exchange(calls.current, this);
}

Activity::~Activity() {
  if (unwatched_depth > 0) return;
  ThreadCalls& calls = own_calls();
  const std::lock_guard lock{calls.mutex};
  calls.current = outer_;
  ++calls.finished;
}

Activity::Overview Activity::overview() {
  ActivityBoard& board = activity_board();
  const std::lock_guard board_lock{board.mutex};
  Overview overview;
  for (ThreadCalls& calls : board.threads) {
    const std::lock_guard lock{calls.mutex};
    overview.progress += calls.finished;
    if (calls.current == nullptr) continue;
    const Activity& call = *calls.current;
    const Seconds age = since(call.operation_ == sync ? board.flush.last_progress(call.start_) : call.start_);
    const bool is_dispensable = call.is_dispensable_ || call.start_ < board.dispensable_before;
    Call& oldest = is_dispensable ? overview.oldest_dispensable : overview.oldest;
    if (age < oldest.age) continue;
    oldest = {age, fmt::format("{} {}", call.operation_, quote(entry_path(call.path_, call.name_))),
              call.blame_};
  }
  overview.progress += board.flush.falls;
  return overview;
}

}  // namespace datastage
