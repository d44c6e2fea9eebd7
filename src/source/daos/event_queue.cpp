#include "datastage/source/daos/event_queue.hpp"

#include <array>
#include <chrono>
#include <future>
#include <span>
#include <utility>

#include "datastage/sys/error.hpp"
#include "datastage/sys/thread_pool.hpp"

namespace datastage {
namespace {

/// How long a new request may wait while nothing completes. DAOS rounds it down to whole milliseconds, and
/// spins if that leaves none.
constexpr std::chrono::microseconds daos_poll_timeout{1000};

}  // namespace

struct DaosEventQueue::Request : DaosEvent {
  explicit Request(const Start& call) : DaosEvent{}, start{call} {}

  /// The waiting thread may destroy the request as soon as it has the result.
  void complete(int code) { std::promise<int>{std::move(result)}.set_value(code); }

  const Start& start;
  std::promise<int> result;
};

DaosEventQueue::DaosEventQueue(const Libdfs& libdfs) : libdfs_{libdfs} {
  if (const int code = libdfs_.daos_eq_create(&queue_); code != 0) {
    throw Error{Exit::source, "cannot create an event queue of DAOS: " + libdfs_.describe(code)};
  }
  try {
    poller_ = start_thread([this] { serve(); });
  } catch (...) {
    libdfs_.daos_eq_destroy(queue_, 0);
    throw;
  }
}

DaosEventQueue::~DaosEventQueue() {
  {
    const std::lock_guard lock{mutex_};
    is_closing_ = true;
  }
  wake_.notify_one();
  poller_.join();
  libdfs_.daos_eq_destroy(queue_, 0);
}

int DaosEventQueue::run(const Start& start) {
  Request request{start};
  std::future<int> result = request.result.get_future();
  {
    const std::lock_guard lock{mutex_};
    waiting_.push_back(&request);
  }
  wake_.notify_one();
  return result.get();
}

void DaosEventQueue::serve() {
  std::unique_lock lock{mutex_};
  while (true) {
    wake_.wait(lock, [this] { return in_flight_ > 0 || !waiting_.empty() || is_closing_; });
    if (is_closing_) return;
    const std::vector<Request*> requests = std::exchange(waiting_, {});
    lock.unlock();
    for (Request* request : requests) launch(*request);
    if (in_flight_ > 0) poll();
    lock.lock();
  }
}

void DaosEventQueue::launch(Request& request) {
  if (const int code = libdfs_.daos_event_init(&request, queue_, nullptr); code != 0)
    return request.complete(code);
  if (const int code = request.start(&request); code != 0) {
    libdfs_.daos_event_fini(&request);
    return request.complete(code);
  }
  ++in_flight_;
}

// A poll that fails leaves the requests in flight, and their buffers with DAOS. So none may be given up: they
// complete in a later poll, or are reported as calls that hang.
void DaosEventQueue::poll() {
  std::array<DaosEvent*, 64> completed{};
  const int count =
      libdfs_.daos_eq_poll(queue_, 1, daos_poll_timeout.count(), completed.size(), completed.data());
  if (count < 0) return std::this_thread::sleep_for(daos_poll_timeout);
  for (DaosEvent* event : std::span{completed}.first(count)) {
    const int code = event->error;
    libdfs_.daos_event_fini(event);
    --in_flight_;
    static_cast<Request*>(event)->complete(code);
  }
}

}  // namespace datastage
