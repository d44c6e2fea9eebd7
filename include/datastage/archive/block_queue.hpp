#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <span>
#include <vector>

namespace datastage {

/// Hands numbered blocks of bytes to one thread in the order of their numbers, which start at 0. Any thread
/// may put them in, in any order. It holds no more memory than its longest backlog has needed.
class BlockQueue {
 public:
  using Block = std::vector<std::byte>;

  /// A block to fill, whose memory has mostly been used before.
  [[nodiscard]] Block spare();

  /// Never waits.
  void put(std::uint64_t number, Block block);

  /// Waits for the next block. It is valid until the next call.
  [[nodiscard]] std::span<const std::byte> take();

  [[nodiscard]] std::uint64_t taken() const;
  void wait_until_taken(std::uint64_t count);

  /// From now on, the calls that wait throw ThreadPool::Cancelled.
  void cancel();

 private:
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::uint64_t, Block> waiting_;
  std::vector<Block> spares_;
  Block current_;
  std::uint64_t taken_ = 0;
  bool is_cancelled_ = false;
};

}  // namespace datastage
