#pragma once

#include <deque>

#include "datastage/comm/comm.hpp"

namespace datastage {

/// Messages that flow along a communicator's tree without any rank waiting for them: from rank 0 to all
/// ranks, and from any rank to rank 0. Every rank polls it, until it is closed.
class Stream {
 public:
  /// Streams on one communicator follow each other. Its collectives may go on meanwhile.
  explicit Stream(const Comm& comm);

  /// On rank 0, which gets the message too. The last one closes the stream.
  void send_down(std::string_view bytes, bool is_last);
  /// What several ranks send may arrive concatenated. After the last message from rank 0, it is dropped.
  void send_up(std::string_view bytes);

  /// Never waits.
  void poll();
  [[nodiscard]] bool has_ended() const { return has_ended_; }
  /// Whether nothing more will come, and nothing is left to pass on.
  [[nodiscard]] bool is_closed() const;

  std::deque<std::string> from_root;  ///< For the caller to take.
  std::string to_root;                ///< Likewise on rank 0. Elsewhere it is what poll() will pass on.

 private:
  void pass_down(const Network::Message& message);

  Network& network_;
  std::optional<WorldRank> parent_;
  std::vector<WorldRank> children_;
  std::vector<WorldRank> open_children_;  ///< Those that have not yet answered the last message.
  bool has_ended_ = false;
  bool has_answered_ = false;
  bool has_sent_all_ = true;
};

}  // namespace datastage
