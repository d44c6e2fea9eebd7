#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace datastage {

/// One node's contribution to a round.
struct ChunkBuffer {
  int node = 0;            ///< Who has the bytes: its rank in the lane.
  std::size_t offset = 0;  ///< Where they lie, or are to land, in this rank's pool. Page-aligned.
  std::size_t bytes = 0;   ///< A positive multiple of 8. The 8 that follow are the transport's to use.
};

/// Carries rounds to every node of one lane. For the main thread only. A failure throws Error.
class Transport {
 public:
  virtual ~Transport() = default;

  /// Allocates the page-aligned pool that chunks lie in, once. No chunk will exceed `slot_bytes`.
  [[nodiscard]] virtual std::span<std::byte> allocate(std::size_t pool_bytes, std::size_t slot_bytes) = 0;

  /// How many rounds may be under way at once. That many keep the link busy.
  [[nodiscard]] virtual std::size_t depth() const = 0;

  /// Collective over the lane; never waits. Every rank passes the same nodes and sizes in the same order,
  /// at most one chunk per column of the lane's Grid, but its own offsets. Until the round has finished,
  /// the caller leaves the chunks alone.
  virtual void start(std::span<const ChunkBuffer> round) = 0;

  /// Makes progress without waiting. Returns how many rounds have finished so far, in the order they began.
  [[nodiscard]] virtual std::uint64_t poll() = 0;

  /// Collective over the lane, after every round has finished.
  virtual void close() = 0;

  /// After a failure, on every rank of the lane. Gives up the rounds under way and returns true, after which
  /// nothing may be called; or returns false if they have to be completed, as MPI's do.
  virtual bool abandon() { return false; }
};

}  // namespace datastage
