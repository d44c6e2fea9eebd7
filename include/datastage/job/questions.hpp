#pragma once

#include <deque>

#include "datastage/job/job.hpp"

namespace datastage {

/// Questions that one rank has for a group. Threads may share it.
class Questions {
 public:
  explicit Questions(Comm& group) : group_{group} {}

  void add(std::string_view question);
  void clear() { pages_.clear(); }
  /// Equal for the same questions in any order.
  [[nodiscard]] std::uint64_t digest() const { return digest_; }

  /// On the job's threads. The number is the same on all ranks of the group.
  using Answer = std::function<bool(std::uint64_t number, std::string_view question)>;
  /// On the main thread, with whether any rank of the group said yes.
  using Hear = std::function<void(std::string_view question, bool yes)>;

  /// Collective over the world. Every rank of a group answers, and hears the answers to, the questions of all
  /// its ranks. They travel in bounded turns, so no rank holds the others' questions for long.
  void ask(Job& job, const Answer& answer, const Hear& hear);

 private:
  /// Collective over the group. Removes and returns this rank's questions for one turn.
  [[nodiscard]] std::string take_turn();

  Comm& group_;
  std::mutex mutex_;
  std::deque<std::string> pages_;
  std::uint64_t digest_ = 0;
};

}  // namespace datastage
