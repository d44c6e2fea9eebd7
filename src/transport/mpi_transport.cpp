#include <deque>

#include "datastage/sys/backoff.hpp"
#include "datastage/transport/host_transport.hpp"
#include "datastage/transport/mpi.hpp"
#include "datastage/transport/mpi_requests.hpp"
#include "datastage/transport/pace.hpp"
#include "datastage/transport/poll_effort.hpp"
#include "datastage/transport/slices.hpp"

namespace datastage {
namespace {

/// Enough that a link has work while the slowest peer catches up.
constexpr std::size_t most_gathers = 8;
constexpr std::size_t most_rounds = 6;

enum DataTag : std::uint8_t { greeting_tag, broadcast_tag, hand_over_tag };

/// A team or a column, and its communicator.
struct MpiGroup {
  /// Collective over the members.
  MpiGroup(const Peers& peers, NodeGroup nodes)
      : members{std::move(nodes)}, rank{members.rank_of(peers.own)} {
    std::vector<WorldRank> ranks;
    for (const NodeId node : members.nodes) ranks.push_back(peers.ranks.at(node.index()));
    comm = make_mpi_comm(ranks);
  }

  NodeGroup members;
  int rank;
  MPI_Comm comm = MPI_COMM_NULL;
};

// UCX before 1.16 pairs the NICs of two nodes in no fixed order, and a TCP connection takes the NIC that its
// caller dialled. If both ranks call, their connections may all take one NIC. So only the lower rank calls.
void connect_all(const MpiGroup& group) {
  Requests greetings;
  for (int peer = 0; peer < group.rank; ++peer) {
    check_mpi(MPI_Irecv(nullptr, 0, MPI_BYTE, peer, greeting_tag, group.comm, greetings.add()), "MPI_Irecv");
  }
  for (int peer = group.rank + 1; peer < group.members.size(); ++peer) {
    check_mpi(MPI_Isend(nullptr, 0, MPI_BYTE, peer, greeting_tag, group.comm, greetings.add()), "MPI_Isend");
  }
  Backoff backoff;
  while (!greetings.are_complete()) backoff.pause();
}

/// Takes each slice through its stages: down the column, over to idle columns, and across the team. Every
/// rank begins each stage in the order of the slices, which is how messages find their slice.
class MpiTransport final : public HostTransport {
 public:
  MpiTransport(const Peers& peers, const Grid& grid)
      : grid_{grid}, node_{peers.own}, pace_{peers.rdma}, team_{peers, grid.team_of(node_)} {
    if (grid.teams() > 1) column_.emplace(peers, grid.column(grid.column_of(node_)));
    if (!peers.rdma) connect_all(team_);
  }

  [[nodiscard]] std::size_t depth() const override { return most_rounds; }

  [[nodiscard]] std::size_t message_bytes() const override { return pace_.message_bytes(); }

  void start(std::span<const ChunkBuffer> round, std::size_t message_bytes) override {
    for (Slice& slice : slice_round(round, grid_, node_, message_bytes)) {
      receive_down_column(slices_.emplace_back(PendingSlice{std::move(slice)}));
    }
    for (const ChunkBuffer& chunk : round) slices_.back().round_bytes += chunk.bytes;
  }

  std::uint64_t poll() override {
    if (slices_.empty()) return finished_;
    const std::uint64_t before = finished_;
    const auto start = Clock::now();
    poll_while_moving([&] {
      advance();
      return finished_ == before && !slices_.empty();
    });
    pace_.note_time_in_mpi(since(start));
    return finished_;
  }

 private:
  struct PendingSlice {
    Slice slice;
    std::uint64_t round_bytes = 0;  ///< In the last slice of a round.
    Requests requests;              ///< Of its current stage.
    std::vector<int> counts;
    std::vector<int> offsets;
  };

  void advance() {
    while (gathering_ > 0 && slices_.front().requests.are_complete()) finish_slice();
    const auto is_ready = [&](std::size_t next, std::size_t limit) {
      return next < limit && slices_[next].requests.are_complete();
    };
    while (is_ready(forwarding_, slices_.size())) forward_down_column(slices_[forwarding_++]);
    while (is_ready(handing_over_, std::min(2 * most_gathers, forwarding_)))
      hand_over(slices_[handing_over_++]);
    while (is_ready(gathering_, std::min(most_gathers, handing_over_))) all_gather(slices_[gathering_++]);
  }

  void finish_slice() {
    if (const std::uint64_t bytes = slices_.front().round_bytes; bytes > 0) {
      ++finished_;
      pace_.note_round(bytes, Clock::now());
    }
    slices_.pop_front();
    --forwarding_;
    --handing_over_;
    --gathering_;
  }

  void send(PendingSlice& pending, Words words, const MpiGroup& group, int peer, DataTag tag) {
    check_mpi(MPI_Isend(&pool_.bytes()[words.offset * word_bytes], mpi_count(words.count), MPI_UINT64_T, peer,
                        tag, group.comm, pending.requests.add()),
              "MPI_Isend");
  }

  void receive(PendingSlice& pending, Words words, const MpiGroup& group, int peer, DataTag tag) {
    check_mpi(MPI_Irecv(&pool_.bytes()[words.offset * word_bytes], mpi_count(words.count), MPI_UINT64_T, peer,
                        tag, group.comm, pending.requests.add()),
              "MPI_Irecv");
  }

  [[nodiscard]] BroadcastRoute route_from(NodeId reader) const {
    return broadcast_route(column_->rank, column_->members.rank_of(reader), column_->members.size());
  }

  void receive_down_column(PendingSlice& pending) {
    if (!pending.slice.broadcast) return;
    const auto [reader, words] = *pending.slice.broadcast;
    if (const auto parent = route_from(reader).parent)
      receive(pending, words, *column_, *parent, broadcast_tag);
  }

  void forward_down_column(PendingSlice& pending) {
    if (!pending.slice.broadcast) return;
    const auto [reader, words] = *pending.slice.broadcast;
    for (const int child : route_from(reader).children) send(pending, words, *column_, child, broadcast_tag);
  }

  void hand_over(PendingSlice& pending) {
    for (const auto& [from, to, words] : pending.slice.hand_overs) {
      const int sender = Grid::team_rank_of(from);
      const int receiver = Grid::team_rank_of(to);
      if (sender == team_.rank) send(pending, words, team_, receiver, hand_over_tag);
      if (receiver == team_.rank) receive(pending, words, team_, sender, hand_over_tag);
    }
  }

  // Displacements may differ from rank to rank, so each part lands in whichever slot this rank gave it.
  void all_gather(PendingSlice& pending) {
    pending.slice.gathered.resize(team_.members.size());  // A spare node adds nothing.
    for (const Words& words : pending.slice.gathered) {
      pending.counts.push_back(mpi_count(words.count));
      pending.offsets.push_back(mpi_count(words.offset));
    }
    check_mpi(MPI_Iallgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, pool_.bytes().data(), pending.counts.data(),
                              pending.offsets.data(), MPI_UINT64_T, team_.comm, pending.requests.add()),
              "MPI_Iallgatherv");
  }

  Grid grid_;
  NodeId node_;
  Pace pace_;
  MpiGroup team_;
  std::optional<MpiGroup> column_;
  std::deque<PendingSlice> slices_;
  // How many slices at the front have begun each stage, or a later one.
  std::size_t forwarding_ = 0;
  std::size_t handing_over_ = 0;
  std::size_t gathering_ = 0;
};

}  // namespace

std::unique_ptr<Transport> mpi_transport(const Peers& peers, const Grid& grid) {
  return std::make_unique<MpiTransport>(peers, grid);
}

}  // namespace datastage
