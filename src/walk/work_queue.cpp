#include "datastage/walk/work_queue.hpp"

#include <algorithm>

namespace datastage {
namespace {

/// A pool does not say when it is cancelled, so a thread that waits asks this often.
constexpr std::chrono::milliseconds cancellation_poll{100};
/// Short runs let all threads end together. Long ones take the lock less often.
constexpr std::size_t runs_per_thread = 4;
constexpr std::size_t longest_lookup_run = 16;

}  // namespace

void WorkQueue::run_unlocked(Lock& lock, const auto& work) {
  std::exception_ptr caught;
  lock.unlock();
  try {
    threads_.check_cancelled();
    work();
  } catch (...) {
    caught = std::current_exception();
  }
  lock.lock();
  if (!failure_) failure_ = std::move(caught);
}

WorkQueue::~WorkQueue() {
  Lock lock{mutex_};
  failure_ = std::make_exception_ptr(ThreadPool::Cancelled{});
  wake_listings_.notify_all();
  wake_owner_.wait(lock, [&] { return servers_ == 0; });
}

void WorkQueue::for_runs(std::size_t count, const Lookups& lookups) {
  Lock lock{mutex_};
  const std::size_t threads = threads_.max_threads();
  run_length_ = std::clamp<std::size_t>(count / (runs_per_thread * threads), 1, longest_lookup_run);
  // The caller is one of the threads, so the lookups end even if the pool has none to spare.
  if (count > 0) add_servers(divide_up(count, run_length_) - 1, threads - 1);
  lookups_ = &lookups;
  lookup_count_ = count;
  next_lookup_ = 0;
  wake_listings_.notify_all();

  while (has_lookups()) run_lookups(lock);
  wake_owner_.wait(lock, [&] { return runs_under_way_ == 0; });
  lookup_count_ = 0;
  throw_if_stopped();
}

void WorkQueue::wait_for_listings(Clock::time_point due) {
  Lock lock{mutex_};
  while (true) {
    throw_if_stopped();
    const bool is_due = !tasks_.empty() && Clock::now() >= due;
    if (unfinished_listings_ == 0 || is_full() || is_due) return;
    const auto now = Clock::now();
    wake_owner_.wait_until(lock, now < due ? due : now + cancellation_poll);
  }
}

void WorkQueue::start_listing(std::function<void()> listing) {
  const Lock lock{mutex_};
  listings_.push_back(std::move(listing));
  ++unfinished_listings_;
  if (can_start_listing()) add_servers(1, threads_.max_threads());
}

void WorkQueue::offer(Task task) {
  const Lock lock{mutex_};
  weight_bytes_ += task.weight_bytes();
  entries_ += task.new_entries();
  tasks_.push_back(std::move(task));
  if (is_full()) wake_owner_.notify_one();
}

void WorkQueue::wait_for_room() {
  Lock lock{mutex_};
  while (true) {
    // Not the failure itself, which the listing could take for an error of its own directory.
    if (failure_) throw ThreadPool::Cancelled{};
    threads_.check_cancelled();
    if (!is_full()) return;
    if (has_lookups()) {
      run_lookups(lock);
    } else {
      wake_listings_.wait_for(lock, cancellation_poll);
    }
  }
}

WorkQueue::Backlog WorkQueue::backlog() const {
  const Lock lock{mutex_};
  return {weight_bytes_, entries_, unfinished_listings_ > 0 || failure_ != nullptr};
}

std::string WorkQueue::take(std::uint64_t weight_bytes) {
  const Lock lock{mutex_};
  std::string taken;
  const std::uint64_t weight_to_leave = weight_bytes_ - std::min(weight_bytes, weight_bytes_);
  while (weight_bytes_ > weight_to_leave) {
    tasks_.front().pack_into(taken);
    weight_bytes_ -= tasks_.front().weight_bytes();
    tasks_.pop_front();
  }
  wake_listings_.notify_all();
  if (can_start_listing()) add_servers(listings_.size(), threads_.max_threads());
  return taken;
}

void WorkQueue::add_servers(std::size_t wanted, std::size_t most) {
  for (; wanted > 0 && servers_ < most; --wanted) {
    threads_.submit([this] { serve(); });
    ++servers_;
  }
}

void WorkQueue::serve() {
  Lock lock{mutex_};
  while (has_lookups() || can_start_listing()) {
    if (has_lookups()) {
      run_lookups(lock);
    } else {
      run_listing(lock);
    }
  }
  --servers_;
  if (servers_ == 0) wake_owner_.notify_one();
}

void WorkQueue::run_lookups(Lock& lock) {
  const Lookups& lookups = *lookups_;
  const std::size_t begin = next_lookup_;
  const std::size_t end = std::min(begin + run_length_, lookup_count_);
  next_lookup_ = end;
  ++runs_under_way_;
  run_unlocked(lock, [&] { lookups(begin, end); });
  --runs_under_way_;
  if (runs_under_way_ == 0) wake_owner_.notify_one();
}

void WorkQueue::run_listing(Lock& lock) {
  const std::function<void()> listing = std::move(listings_.front());
  listings_.pop_front();
  run_unlocked(lock, listing);
  --unfinished_listings_;
  if (unfinished_listings_ == 0) wake_owner_.notify_one();
}

void WorkQueue::throw_if_stopped() const {
  if (failure_) std::rethrow_exception(failure_);
  threads_.check_cancelled();
}

}  // namespace datastage
