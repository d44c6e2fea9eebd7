#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "datastage/model/ids.hpp"
#include "datastage/sys/backoff.hpp"

namespace datastage {

/// Messages with different tags never get in each other's way. Those up to `lane` are of collectives.
enum class Tag : std::uint8_t { start_up, world, node, lane, stream, probe, probe_answer, roll_call };

/// Carries control messages from one rank to another: over MPI, or within one process in tests.
/// It is for the main thread only. A failure throws Error with Exit::transport.
class Network {
 public:
  /// Several receivers may share one message.
  using Message = std::shared_ptr<const std::string>;

  virtual ~Network() = default;

  [[nodiscard]] virtual WorldRank rank() const = 0;
  [[nodiscard]] virtual int size() const = 0;

  /// Never waits. The messages with one sender, receiver and tag arrive in the order in which they were sent.
  virtual void send(WorldRank receiver, Tag tag, Message message) = 0;
  /// Whether the messages that were sent with `tag` will arrive without further calls on this rank.
  [[nodiscard]] virtual bool has_sent_all(Tag tag) = 0;
  /// Never waits. The next message from `sender`, or from any rank if none is named.
  [[nodiscard]] virtual std::optional<std::string> try_receive(std::optional<WorldRank> sender, Tag tag) = 0;
  /// The caller has found that a message is not there yet.
  virtual void note_waiting() {}
  /// As note_waiting(), for a caller that has nothing else to do. Yields the CPU until a message may have
  /// moved.
  virtual void pause(Backoff& backoff) {
    note_waiting();
    backoff.pause();
  }

  [[nodiscard]] std::string receive(std::optional<WorldRank> sender, Tag tag);
  /// Waits until has_sent_all().
  void flush(Tag tag);
};

/// The network of a process that is the whole job, which needs no MPI.
[[nodiscard]] Network& solo_network();

}  // namespace datastage
