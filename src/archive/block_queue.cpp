#include "datastage/archive/block_queue.hpp"

#include <utility>

#include "datastage/sys/thread_pool.hpp"

namespace datastage {

BlockQueue::Block BlockQueue::spare() {
  const std::lock_guard lock{mutex_};
  if (spares_.empty()) return {};
  Block block = std::move(spares_.back());
  spares_.pop_back();
  return block;
}

void BlockQueue::put(std::uint64_t number, Block block) {
  const std::lock_guard lock{mutex_};
  waiting_.emplace(number, std::move(block));
  if (number == taken_) changed_.notify_all();
}

std::span<const std::byte> BlockQueue::take() {
  std::unique_lock lock{mutex_};
  changed_.wait(lock, [&] { return is_cancelled_ || waiting_.contains(taken_); });
  if (is_cancelled_) throw ThreadPool::Cancelled{};

  spares_.push_back(std::move(current_));
  current_ = std::move(waiting_.extract(taken_++).mapped());
  changed_.notify_all();
  return current_;
}

std::uint64_t BlockQueue::taken() const {
  const std::lock_guard lock{mutex_};
  return taken_;
}

void BlockQueue::wait_until_taken(std::uint64_t count) {
  std::unique_lock lock{mutex_};
  changed_.wait(lock, [&] { return is_cancelled_ || taken_ >= count; });
  if (is_cancelled_) throw ThreadPool::Cancelled{};
}

void BlockQueue::cancel() {
  const std::lock_guard lock{mutex_};
  is_cancelled_ = true;
  changed_.notify_all();
}

}  // namespace datastage
