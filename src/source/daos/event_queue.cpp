#include "datastage/source/daos/event_queue.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <vector>

#include "datastage/sys/error.hpp"
#include "datastage/sys/thread_pool.hpp"

namespace datastage {
namespace {

/// How long a new request may wait while nothing completes. DAOS rounds it down to whole milliseconds, and
/// spins if that leaves none.
constexpr std::chrono::microseconds daos_poll_timeout{1000};
/// One request may go to every target of a pool, and all ranks of a job share those.
constexpr std::size_t most_daos_requests = 256;

}  // namespace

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

void DaosEventQueue::submit(std::span<Request> requests) {
  {
    const std::lock_guard lock{mutex_};
    for (Request& request : requests) waiting_.push_back(&request);
  }
  wake_.notify_one();
}

void DaosEventQueue::serve() {
  std::unique_lock lock{mutex_};
  while (true) {
    wake_.wait(lock, [this] { return in_flight_ > 0 || !waiting_.empty() || is_closing_; });
    if (is_closing_) return;
    const auto count =
        static_cast<std::ptrdiff_t>(std::min(waiting_.size(), most_daos_requests - in_flight_));
    const std::vector<Request*> requests{waiting_.begin(), waiting_.begin() + count};
    waiting_.erase(waiting_.begin(), waiting_.begin() + count);
    lock.unlock();
    for (Request* request : requests) launch(*request);
    if (in_flight_ > 0) poll();
    lock.lock();
  }
}

void DaosEventQueue::launch(Request& request) {
  if (const int code = libdfs_.daos_event_init(&request, queue_, nullptr); code != 0)
    return request.complete(code);
  if (const int code = request.start_(&request); code != 0) {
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
