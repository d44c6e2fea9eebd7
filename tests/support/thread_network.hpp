#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <set>

#include "datastage/comm/network.hpp"

namespace datastage {

/// The mailboxes of ranks that are threads of one process. It counts what passes through each rank.
class ThreadFabric {
 public:
  struct Traffic {
    std::uint64_t bytes = 0;     ///< Sent and received.
    std::uint64_t messages = 0;  ///< Likewise.
    std::set<WorldRank> senders;
  };

  explicit ThreadFabric(int ranks) : mailboxes_(ranks) {}

  /// Once all ranks have ended.
  [[nodiscard]] const Traffic& traffic_of(WorldRank rank) const { return mailboxes_[rank.index()].traffic; }

  /// Changes each message on its way, if it is set.
  std::function<void(WorldRank receiver, std::string& message)> tamper;

 private:
  friend class ThreadNetwork;

  struct Letter {
    WorldRank sender;
    Tag tag;
    Network::Message message;
  };

  struct Mailbox {
    std::mutex mutex;
    std::condition_variable bell;
    std::deque<Letter> letters;
    bool has_news = false;
    Traffic traffic;
  };

  std::deque<Mailbox> mailboxes_;
};

/// One rank's access to a ThreadFabric.
class ThreadNetwork final : public Network {
 public:
  ThreadNetwork(ThreadFabric& fabric, WorldRank rank)
      : fabric_{fabric}, rank_{rank}, own_{fabric.mailboxes_[rank.index()]} {}

  [[nodiscard]] WorldRank rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return static_cast<int>(fabric_.mailboxes_.size()); }

  void send(WorldRank receiver, Tag tag, Message message) override {
    count(*message);
    ThreadFabric::Mailbox& theirs = fabric_.mailboxes_.at(receiver.index());
    const std::lock_guard lock{theirs.mutex};
    theirs.letters.push_back({rank_, tag, std::move(message)});
    theirs.has_news = true;
    theirs.bell.notify_one();
  }

  bool has_sent_all(Tag /*tag*/) override { return true; }

  std::optional<std::string> try_receive(std::optional<WorldRank> sender, Tag tag) override {
    const std::lock_guard lock{own_.mutex};
    const auto letter = std::ranges::find_if(own_.letters, [&](const ThreadFabric::Letter& candidate) {
      return candidate.tag == tag && candidate.sender == sender.value_or(candidate.sender);
    });
    if (letter == own_.letters.end()) return std::nullopt;
    std::string message = *letter->message;
    own_.traffic.senders.insert(letter->sender);
    own_.letters.erase(letter);
    count(message);
    if (fabric_.tamper) fabric_.tamper(rank_, message);
    return message;
  }

  // Thousands of ranks could not poll on a few cores.
  void pause(Backoff& /*backoff*/) override {
    std::unique_lock lock{own_.mutex};
    own_.bell.wait(lock, [&] { return own_.has_news; });
    own_.has_news = false;
  }

 private:
  void count(const std::string& message) {
    own_.traffic.bytes += message.size();
    ++own_.traffic.messages;
  }

  ThreadFabric& fabric_;
  WorldRank rank_;
  ThreadFabric::Mailbox& own_;
};

}  // namespace datastage
