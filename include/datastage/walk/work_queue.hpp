#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>

#include "datastage/sys/clock.hpp"
#include "datastage/sys/thread_pool.hpp"
#include "datastage/walk/task.hpp"

namespace datastage {

/// Runs one walker's lookups and listings on a thread pool, and holds the tasks that they offer.
///
/// Lookups end within the step that starts them. Listings go on in the background, from step to step, and
/// pause while the offered tasks weigh more than the queue's capacity. The thread of a paused listing does
/// lookups meanwhile, so that huge directories cannot take all threads.
///
/// After the first exception on any thread, nothing more starts, listings are stopped, and for_runs() and
/// wait_for_listings() throw it. Cancelling the pool has the same effect.
class WorkQueue {
 public:
  WorkQueue(ThreadPool& threads, std::uint64_t capacity_bytes)
      : threads_{threads}, capacity_bytes_{capacity_bytes} {}
  WorkQueue(const WorkQueue&) = delete;
  /// Stops the listings, and waits until no thread of the pool refers to the queue.
  ~WorkQueue();

  // For the thread that runs a step.
  using Lookups = std::function<void(std::size_t begin, std::size_t end)>;
  /// Calls `lookups` for runs of indices that cover [0, count), and waits.
  void for_runs(std::size_t count, const Lookups& lookups);
  /// Returns once all listings have ended, the queue is full, or it holds a task and `due` has passed.
  void wait_for_listings(Clock::time_point due);

  // For any thread.
  void start_listing(std::function<void()> listing);
  /// Never waits.
  void offer(Task task);
  /// For a listing. Returns once the queue is not full. Throws if the listing is to stop.
  void wait_for_room();

  struct Backlog {
    std::uint64_t weight_bytes = 0;  ///< Of the tasks that have not been taken.
    std::uint64_t entries = 0;       ///< That all tasks so far bring.
    bool needs_step = false;         ///< A listing has not ended, or an exception has not been thrown.
  };
  [[nodiscard]] Backlog backlog() const;
  /// Removes the oldest tasks, until they weigh at least `weight_bytes`, and returns them packed.
  [[nodiscard]] std::string take(std::uint64_t weight_bytes);

 private:
  using Lock = std::unique_lock<std::mutex>;

  // All of these need the lock.
  [[nodiscard]] bool is_full() const { return weight_bytes_ >= capacity_bytes_; }
  [[nodiscard]] bool has_lookups() const { return !failure_ && next_lookup_ < lookup_count_; }
  [[nodiscard]] bool can_start_listing() const { return !failure_ && !listings_.empty() && !is_full(); }
  /// Adds up to `wanted` threads, so that no more than `most` serve.
  void add_servers(std::size_t wanted, std::size_t most);
  void run_lookups(Lock& lock);
  void run_listing(Lock& lock);
  /// Releases the lock while it runs `work`, and records what that throws.
  void run_unlocked(Lock& lock, const auto& work);
  void throw_if_stopped() const;

  void serve();

  ThreadPool& threads_;
  const std::uint64_t capacity_bytes_;

  mutable std::mutex mutex_;
  std::condition_variable wake_listings_;
  std::condition_variable wake_owner_;  ///< The thread that runs a step, or the destructor.
  std::exception_ptr failure_;
  std::size_t servers_ = 0;  ///< Calls of serve() that have been submitted and have not ended.

  const Lookups* lookups_ = nullptr;
  std::size_t lookup_count_ = 0;
  std::size_t next_lookup_ = 0;
  std::size_t run_length_ = 1;
  std::size_t runs_under_way_ = 0;

  std::deque<std::function<void()>> listings_;  ///< That have not started.
  std::size_t unfinished_listings_ = 0;

  std::deque<Task> tasks_;
  std::uint64_t weight_bytes_ = 0;
  std::uint64_t entries_ = 0;
};

}  // namespace datastage
