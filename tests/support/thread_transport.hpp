#pragma once

#include <cstring>
#include <deque>
#include <map>
#include <mutex>

#include "datastage/transport/host_transport.hpp"
#include "datastage/transport/mpi.hpp"

namespace datastage {

/// Where the readers of all lanes leave their chunks, until the other nodes have copied them.
struct ChunkBoard {
  /// The first rank of the lane, the number of the round, and the reader.
  using Key = std::tuple<WorldRank, std::uint64_t, NodeId>;
  struct Posting {
    std::vector<std::byte> bytes;
    std::size_t takers_left = 0;
  };

  std::mutex mutex;
  std::map<Key, Posting> postings;
  /// The chunks that are relayed, by sender and receiver.
  std::map<std::pair<WorldRank, WorldRank>, std::deque<std::vector<std::byte>>> relayed;
  std::map<WorldRank, std::uint64_t> received_bytes;
};

/// A Transport between threads.
class ThreadTransport final : public HostTransport {
 public:
  ThreadTransport(ChunkBoard& board, Peers peers) : board_{board}, peers_{std::move(peers)} {}

  void start(std::span<const ChunkBuffer> round, std::size_t /*message_bytes*/) override {
    const std::lock_guard lock{board_.mutex};
    std::vector<ChunkBuffer>& awaited = rounds_.emplace_back();
    for (const ChunkBuffer& chunk : round) {
      if (chunk.reader != peers_.own) {
        awaited.push_back(chunk);
        continue;
      }
      const auto bytes = pool_.bytes().subspan(chunk.offset, chunk.bytes);
      board_.postings[key_of(finished_ + rounds_.size() - 1, chunk)] = {{bytes.begin(), bytes.end()},
                                                                        peers_.ranks.size() - 1};
    }
  }

  std::uint64_t poll() override {
    const std::lock_guard lock{board_.mutex};
    for (; !rounds_.empty(); rounds_.pop_front(), ++finished_) {
      std::erase_if(rounds_.front(), [&](const ChunkBuffer& chunk) { return take(chunk); });
      if (!rounds_.front().empty()) break;
    }
    return finished_;
  }

 private:
  [[nodiscard]] ChunkBoard::Key key_of(std::uint64_t round, const ChunkBuffer& chunk) const {
    return {peers_.ranks.front(), round, chunk.reader};
  }

  bool take(const ChunkBuffer& chunk) {
    const auto posted = board_.postings.find(key_of(finished_, chunk));
    if (posted == board_.postings.end()) return false;
    ensure(posted->second.bytes.size() == chunk.bytes, "all nodes give a chunk the same size");
    std::memcpy(&pool_.bytes()[chunk.offset], posted->second.bytes.data(), chunk.bytes);
    board_.received_bytes[peers_.ranks[peers_.own.index()]] += chunk.bytes;
    if (--posted->second.takers_left == 0) board_.postings.erase(posted);
    return true;
  }

  ChunkBoard& board_;
  Peers peers_;
  std::deque<std::vector<ChunkBuffer>> rounds_;  ///< What each round under way still waits for.
};

/// A Relay between threads.
class ThreadRelay final : public Relay {
 public:
  ThreadRelay(ChunkBoard& board, Peers peers) : board_{board}, peers_{std::move(peers)} {}

  void start(std::span<std::byte> chunk, const Route& route, std::size_t /*message_bytes*/) override {
    chunks_.emplace_back(chunk, route);
  }

  std::uint64_t poll() override {
    const std::lock_guard lock{board_.mutex};
    const WorldRank own = peers_.ranks[peers_.own.index()];
    for (; !chunks_.empty(); chunks_.pop_front(), ++finished_) {
      const auto& [chunk, route] = chunks_.front();
      if (route.from) {
        auto& arrived = board_.relayed[{peers_.ranks[route.from->index()], own}];
        if (arrived.empty()) break;
        ensure(arrived.front().size() == chunk.size(), "both ends give a chunk the same size");
        std::ranges::copy(arrived.front(), chunk.begin());
        arrived.pop_front();
        board_.received_bytes[own] += chunk.size();
      }
      for (const NodeId node : route.to)
        board_.relayed[{own, peers_.ranks[node.index()]}].emplace_back(chunk.begin(), chunk.end());
    }
    return finished_;
  }

 private:
  ChunkBoard& board_;
  Peers peers_;
  std::deque<std::pair<std::span<std::byte>, Route>> chunks_;
  std::uint64_t finished_ = 0;
};

}  // namespace datastage
