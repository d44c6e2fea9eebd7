#include "datastage/sys/thread_pool.hpp"

#include <algorithm>
#include <exception>
#include <system_error>

#include "datastage/sys/error.hpp"

namespace datastage {

std::thread start_thread(std::function<void()> work) try {
  return std::thread{std::move(work)};
} catch (const std::system_error&) {
  throw Error{Exit::usage,
              "cannot start a thread; raise the limit on processes (ulimit -u) or on memory (ulimit -v), or "
              "start fewer ranks"};
}

ThreadPool::ThreadPool(std::size_t max_threads) : max_threads_{max_threads} {
  threads_.push_back(start_thread([this] { serve(); }));
}

ThreadPool::~ThreadPool() {
  {
    const std::lock_guard lock{mutex_};
    closing_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void ThreadPool::submit(std::function<void()> task) {
  {
    const std::lock_guard lock{mutex_};
    try {
      if (threads_.size() <= unfinished_ && threads_.size() < max_threads_) {
        threads_.emplace_back([this] { serve(); });
      }
    } catch (const std::system_error&) {
      max_threads_ = threads_.size();
    }
    queue_.push_back(std::move(task));
    ++unfinished_;
  }
  wake_.notify_one();
}

void ThreadPool::serve() {
  std::unique_lock lock{mutex_};
  while (true) {
    wake_.wait(lock, [this] { return closing_ || !queue_.empty(); });
    if (queue_.empty()) return;
    auto task = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    task();
    task = nullptr;
    lock.lock();
    --unfinished_;
  }
}

void ThreadPool::for_runs(std::size_t count, std::size_t grain,
                          const std::function<void(std::size_t, std::size_t)>& work) {
  std::atomic<std::size_t> next{0};
  std::mutex mutex;
  std::condition_variable all_done;
  std::exception_ptr failure;
  std::size_t running = std::min((count + grain - 1) / grain, max_threads_.load());

  const auto take_runs = [&] {
    std::exception_ptr caught;
    try {
      for (std::size_t begin = 0; (begin = next.fetch_add(grain)) < count;) {
        check_cancelled();
        work(begin, std::min(begin + grain, count));
      }
    } catch (...) {
      caught = std::current_exception();
      next = count;
    }
    const std::lock_guard lock{mutex};
    if (!failure) failure = std::move(caught);
    if (--running == 0) all_done.notify_one();
  };

  // The caller is one of the threads, so a small job costs no hand-over.
  const std::size_t threads = running;
  for (std::size_t helper = 1; helper < threads; ++helper) {
    try {
      submit(std::ref(take_runs));
    } catch (const std::bad_alloc&) {
      take_runs();  // Unwinding would pull this frame from under the helpers that are at work.
    }
  }
  if (threads > 0) take_runs();
  std::unique_lock lock{mutex};
  all_done.wait(lock, [&] { return running == 0; });
  if (failure) std::rethrow_exception(failure);
}

void ThreadPool::check_cancelled() const {
  if (cancelled_) throw Cancelled{};
}

bool ThreadPool::idle() const {
  const std::lock_guard lock{mutex_};
  return unfinished_ == 0;
}

}  // namespace datastage
