#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace datastage {

/// Starts a thread. Throws Error with Exit::usage if the process may have no more.
[[nodiscard]] std::thread start_thread(std::function<void()> work);

/// Runs tasks in the order they come. One thread starts at once, and further ones when all others are busy.
/// Where the process may have no more threads, the pool makes do with those that it has.
class ThreadPool {
 public:
  explicit ThreadPool(std::size_t max_threads);
  /// Finishes the tasks that are queued.
  ~ThreadPool();

  /// `task` must not throw.
  void submit(std::function<void()> task);

  /// Calls `work(begin, end)` for runs of at most `grain` indices that cover [0, count), and waits.
  /// The first exception stops the rest and is thrown here. Not for use from within a task.
  void for_runs(std::size_t count, std::size_t grain,
                const std::function<void(std::size_t, std::size_t)>& work);
  void for_each(std::size_t count, const std::function<void(std::size_t)>& work) {
    for_runs(count, 1, [&](std::size_t index, std::size_t) { work(index); });
  }

  /// From now on, check_cancelled() and for_runs() throw Cancelled.
  void cancel() { cancelled_ = true; }
  void check_cancelled() const;
  [[nodiscard]] bool idle() const;
  [[nodiscard]] std::size_t max_threads() const { return max_threads_; }

  struct Cancelled : std::exception {};

 private:
  void serve();

  std::atomic<std::size_t> max_threads_;
  std::atomic<bool> cancelled_{false};
  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::function<void()>> queue_;
  std::size_t unfinished_ = 0;
  bool closing_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace datastage
