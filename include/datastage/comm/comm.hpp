#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "datastage/comm/network.hpp"

namespace datastage {

enum class Reduce : std::uint8_t { sum, min, max, bit_or };

/// A communicator for control traffic. Its collectives are for the main thread, and yield the CPU as they
/// wait.
///
/// MPI's own collectives choose their routes, which cross rails and can connect a rank to thousands of
/// others. These run up and down a tree that the communicator is given, in pieces of bounded size that each
/// carry a digest. What one call moves passes through rank 0, so callers cut large tasks into several calls.
class Comm {
 public:
  struct Member {
    WorldRank world_rank;
    int parent =
        0;  ///< Its parent's rank in this communicator, which is lower than its own. Rank 0 has none.
  };

  /// The most that one message carries.
  static constexpr std::size_t piece_bytes = std::size_t{1} << 20U;

  /// `members` are in the order of their ranks, and include this process.
  Comm(Network& network, Tag tag, std::vector<Member> members);

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return static_cast<int>(members_.size()); }
  [[nodiscard]] bool is_root() const { return rank_ == 0; }
  [[nodiscard]] WorldRank world_rank_of(int rank) const { return members_.at(rank).world_rank; }
  [[nodiscard]] Network& network() const { return network_; }
  /// This rank's neighbours in the tree, which are the only ranks that it talks to.
  [[nodiscard]] std::optional<WorldRank> parent() const;
  [[nodiscard]] std::vector<WorldRank> children_of(int rank) const;

  // All of the following are collective over the communicator.

  /// Element by element, in place.
  void reduce(std::span<std::uint64_t> values, Reduce how);
  [[nodiscard]] std::uint64_t reduced(std::uint64_t value, Reduce how);
  /// Replaces each variable by its sum over the ranks.
  void add_up(std::initializer_list<std::uint64_t*> variables);
  [[nodiscard]] bool any(bool holds) { return reduced(holds ? 1 : 0, Reduce::max) == 1; }
  [[nodiscard]] bool all(bool holds) { return !any(!holds); }
  [[nodiscard]] bool is_same_everywhere(std::uint64_t value);

  /// Adds the bytes of further ranks to those that have been collected so far.
  using Merge = std::function<void(std::string& collected, std::string_view further)>;
  /// On rank 0, the bytes of all ranks, merged in no fixed order on the way there. Elsewhere nothing.
  [[nodiscard]] std::string merge(std::string mine, const Merge& add);
  /// On rank 0, every rank's bytes, by rank. Elsewhere nothing.
  [[nodiscard]] std::vector<std::string> gather(std::string_view mine);
  /// Rank 0's bytes.
  [[nodiscard]] std::string broadcast(std::string_view bytes);
  /// This rank's element of the `parts` that rank 0 passes.
  [[nodiscard]] std::string scatter(std::vector<std::string> parts);
  /// Every rank's bytes, by rank.
  [[nodiscard]] std::vector<std::string> all_gather(std::string_view mine);
  /// Sends `parts[r]` to rank r, and returns what each rank sent here. Empty parts cost nothing.
  [[nodiscard]] std::vector<std::string> all_to_all(std::vector<std::string> parts);

 private:
  friend class Reduction;

  /// Sends bytes of any length, in pieces.
  void send(std::span<const WorldRank> receivers, std::string_view bytes);
  /// Receives what send() sent, and passes each piece on to `forward_to` as soon as it is here.
  [[nodiscard]] std::string receive(WorldRank sender, std::span<const WorldRank> forward_to = {});
  /// Takes envelopes down the tree from rank 0. Returns this rank's own, by sender.
  [[nodiscard]] std::vector<std::string> deliver(std::string envelopes);
  [[nodiscard]] WorldRank child_towards(int rank) const;

  Network& network_;
  Tag tag_;
  std::vector<Member> members_;
  int rank_ = 0;
  std::vector<WorldRank> children_;
};

/// Comm::reduce() for a caller that has other work to do meanwhile. No other collective may run on the
/// communicator until it is complete.
class Reduction {
 public:
  /// `values` must fit one piece, and outlive the reduction.
  Reduction(Comm& comm, std::span<std::uint64_t> values, Reduce how);

  /// Makes progress without waiting. Returns whether the values are final.
  [[nodiscard]] bool test();

 private:
  enum class State : std::uint8_t { hearing_children, hearing_parent, telling_children };

  [[nodiscard]] bool hear_children();
  [[nodiscard]] bool hear_parent();
  [[nodiscard]] std::optional<std::vector<std::uint64_t>> try_receive(WorldRank sender);

  Comm& comm_;
  std::span<std::uint64_t> values_;
  Reduce how_;
  State state_ = State::hearing_children;
  std::size_t children_heard_ = 0;
};

/// A communicator of this process alone.
[[nodiscard]] std::unique_ptr<Comm> solo_comm();

}  // namespace datastage
