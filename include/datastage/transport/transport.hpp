#pragma once

#include <cstdint>
#include <span>

#include "datastage/model/ids.hpp"

namespace datastage {

/// A chunk of a round, as a transport sees it.
struct ChunkBuffer {
  NodeId reader;
  std::size_t offset = 0;  ///< Of its slot in this rank's pool. Page-aligned.
  std::size_t bytes = 0;   ///< A positive multiple of 8.
};

/// Carries rounds to every node of one lane. For the main thread only. A failure throws Error.
class Transport {
 public:
  virtual ~Transport() = default;

  /// Allocates the page-aligned pool of slots, once.
  [[nodiscard]] virtual std::span<std::byte> allocate(std::size_t pool_bytes, std::size_t slot_bytes) = 0;
  /// How many rounds may be under way at once. That many keep the link busy.
  [[nodiscard]] virtual std::size_t depth() const = 0;
  /// The size of message that would suit this rank now.
  [[nodiscard]] virtual std::size_t message_bytes() const { return std::size_t{1} << 20U; }

  /// Collective over the lane; never waits. Every rank passes the same readers, sizes and `message_bytes` in
  /// the same order, at most one chunk per column of the lane's Grid, but its own offsets. Until the round
  /// has finished, the caller leaves the slots alone.
  virtual void start(std::span<const ChunkBuffer> round, std::size_t message_bytes) = 0;
  /// Makes progress without waiting. Returns how many rounds have finished so far, in the order they began.
  [[nodiscard]] virtual std::uint64_t poll() = 0;

  /// Collective over the lane, after every round has finished.
  virtual void close() = 0;
  /// After a failure, on every rank of the lane. Gives up the rounds under way and returns true, after which
  /// nothing may be called; or returns false if they have to be completed, as MPI's do.
  virtual bool abandon() { return false; }
};

}  // namespace datastage
