#include <deque>

#include "datastage/launch/mpi_comm.hpp"
#include "datastage/sys/mapping.hpp"
#include "datastage/sys/text.hpp"
#include "datastage/transport/mpi.hpp"
#include "datastage/transport/pace.hpp"
#include "datastage/transport/poll_effort.hpp"
#include "datastage/transport/slices.hpp"

namespace datastage {
namespace {

/// Enough that a link has work while the slowest peer catches up.
constexpr std::size_t most_gathers = 8;
constexpr std::size_t most_rounds = 6;

/// Counts rounds and owns the pool. On its own it serves a lane of one node, where nothing has to move.
class HostTransport : public Transport {
 public:
  std::span<std::byte> allocate(std::size_t pool_bytes, std::size_t /*slot_bytes*/) override {
    pool_ = Mapping{pool_bytes};
    return pool_.bytes();
  }
  [[nodiscard]] std::size_t depth() const override { return 2; }
  void start(std::span<const ChunkBuffer> /*round*/) override { ++finished_; }
  std::uint64_t poll() override { return finished_; }
  void close() override {}

 protected:
  Mapping pool_;
  std::uint64_t finished_ = 0;
};

/// Takes each slice through its moves. Every rank begins each kind of move in the order of the slices.
///
/// All ranks must cut a round alike. So the first node of each round sends the message size that it finds
/// best, in the word after its chunk, and that holds for the first round which cannot start until this one
/// is over.
class MpiTransport final : public HostTransport {
 public:
  MpiTransport(Comm& lane, const Grid& grid, bool rdma)
      : grid_{grid}, node_{lane.rank()}, pace_{rdma}, team_{dynamic_cast<MpiComm*>(&lane)} {
    if (grid.teams() > 1) {
      own_team_ = lane.subgroup(grid.nodes_of_team(grid.team_of(node_)));
      team_ = dynamic_cast<MpiComm*>(own_team_.get());
      column_nodes_ = grid.nodes_of_column(grid.column_of(node_));
      column_ = lane.subgroup(column_nodes_);
    }
    if (!rdma) team_->connect_all();
  }

  [[nodiscard]] std::size_t depth() const override { return most_rounds; }

  void start(std::span<const ChunkBuffer> round) override {
    std::vector<ChunkBuffer> chunks{round.begin(), round.end()};
    ChunkBuffer& first = chunks.front();
    auto* const wish = reinterpret_cast<std::uint64_t*>(&pool_.bytes()[first.offset + first.bytes]);
    if (first.node == node_) *wish = pace_.message_bytes();
    first.bytes += word_bytes;

    Turn& turn = turns_[started_++ % most_rounds];
    for (Slice& slice : slice_round(chunks, grid_, node_, pace_.bounded(turn.message_bytes))) {
      broadcast(flights_.emplace_back(Flight{std::move(slice)}));
    }
    flights_.back().ends_round = true;
    turn = {.wish = wish};
    for (const ChunkBuffer& chunk : chunks) turn.round_bytes += chunk.bytes;
  }

  // Over TCP, one call into MPI moves one segment, so this goes on for as long as there is something to move.
  std::uint64_t poll() override {
    const std::uint64_t before = finished_;
    const auto start = Clock::now();
    advance();
    for (int calls = 0; calls < 64 && finished_ == before && !flights_.empty(); ++calls) {
      const PollEffort effort;
      advance();
      if (!effort.did_anything()) break;
    }
    pace_.note_time_in_mpi(since(start));
    return finished_;
  }

 private:
  struct Flight {
    Slice slice;
    bool ends_round = false;
    std::vector<MPI_Request> requests;  ///< Of its current move.
    std::vector<int> counts;
    std::vector<int> offsets;

    bool has_landed() {
      int flag = 1;
      if (requests.empty()) return true;
      check_mpi(MPI_Testall(mpi_count(requests.size()), requests.data(), &flag, MPI_STATUSES_IGNORE),
                "MPI_Testall");
      if (flag != 0) requests.clear();
      return flag != 0;
    }
  };

  /// A place for one round at a time.
  struct Turn {
    std::uint64_t round_bytes = 0;
    const std::uint64_t* wish = nullptr;
    std::uint64_t message_bytes = 0;  ///< For the next round here.
  };

  void end_round() {
    Turn& turn = turns_[finished_++ % most_rounds];
    turn.message_bytes = *turn.wish;
    pace_.note_round(turn.round_bytes, Clock::now());
  }

  void advance() {
    for (; gathering_ > 0 && flights_.front().has_landed();
         flights_.pop_front(), --gathering_, --handed_over_) {
      if (flights_.front().ends_round) end_round();
    }
    while (handed_over_ < std::min(2 * most_gathers, flights_.size()) &&
           flights_[handed_over_].has_landed()) {
      hand_over(flights_[handed_over_++]);
    }
    while (gathering_ < std::min(most_gathers, handed_over_) && flights_[gathering_].has_landed()) {
      all_gather(flights_[gathering_++]);
    }
  }

  [[nodiscard]] void* address_of(Words words) const {
    return pool_.bytes().data() + words.offset * word_bytes;
  }

  void broadcast(Flight& flight) {
    if (!flight.slice.broadcast) return;
    const auto [reader, words] = *flight.slice.broadcast;
    const auto root = static_cast<int>(std::ranges::find(column_nodes_, reader) - column_nodes_.begin());
    check_mpi(MPI_Ibcast(address_of(words), mpi_count(words.count), MPI_UINT64_T, root,
                         dynamic_cast<MpiComm&>(*column_).handle(), &flight.requests.emplace_back()),
              "MPI_Ibcast");
  }

  void hand_over(Flight& flight) {
    for (const auto& [from, to, words] : flight.slice.hand_overs) {
      if (from == team_->rank()) {
        check_mpi(MPI_Isend(address_of(words), mpi_count(words.count), MPI_UINT64_T, to, hand_over_tag,
                            team_->handle(), &flight.requests.emplace_back()),
                  "MPI_Isend");
      } else if (to == team_->rank()) {
        check_mpi(MPI_Irecv(address_of(words), mpi_count(words.count), MPI_UINT64_T, from, hand_over_tag,
                            team_->handle(), &flight.requests.emplace_back()),
                  "MPI_Irecv");
      }
    }
  }

  // Displacements may differ from rank to rank, so each part lands in whichever slot this rank gave it.
  void all_gather(Flight& flight) {
    flight.slice.gathered.resize(team_->size());  // A spare node adds nothing.
    for (const Words& words : flight.slice.gathered) {
      flight.counts.push_back(mpi_count(words.count));
      flight.offsets.push_back(mpi_count(words.offset));
    }
    check_mpi(MPI_Iallgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, pool_.bytes().data(), flight.counts.data(),
                              flight.offsets.data(), MPI_UINT64_T, team_->handle(),
                              &flight.requests.emplace_back()),
              "MPI_Iallgatherv");
  }

  Grid grid_;
  int node_;
  Pace pace_;
  MpiComm* team_;
  std::unique_ptr<Comm> own_team_;
  std::unique_ptr<Comm> column_;
  std::vector<int> column_nodes_;
  std::array<Turn, most_rounds> turns_;
  std::uint64_t started_ = 0;
  std::deque<Flight> flights_;
  std::size_t gathering_ = 0;    ///< How many flights at the front have begun their all-gather,
  std::size_t handed_over_ = 0;  ///< and how many at least their hand-overs.
};

}  // namespace

std::unique_ptr<Transport> mpi_transport(Comm& lane, const Grid& grid, bool rdma) {
  if (lane.size() == 1) return std::make_unique<HostTransport>();
  return std::make_unique<MpiTransport>(lane, grid, rdma);
}

}  // namespace datastage
