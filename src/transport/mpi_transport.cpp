#include <deque>

#include "datastage/cluster/mpi_comm.hpp"
#include "datastage/sys/file.hpp"
#include "datastage/sys/mapping.hpp"
#include "datastage/sys/text.hpp"
#include "datastage/transport/mpi.hpp"
#include "datastage/transport/poll_effort.hpp"

namespace datastage {
namespace {

/// Parcels are counted and addressed in words, so that an int reaches across 16 GiB.
constexpr std::size_t word_bytes = sizeof(std::uint64_t);

std::uint64_t knob(const char* name, std::uint64_t value) {
  return parse_size(environment(name).value_or("")).value_or(value);
}

/// Counts rounds and owns the pool. On its own it serves a lane of one node, where nothing has to move.
class HostTransport : public Transport {
 public:
  std::span<std::byte> allocate(std::size_t pool_bytes, std::size_t /*parcel_bytes*/) override {
    pool_ = Mapping{pool_bytes};
    return pool_.bytes();
  }
  [[nodiscard]] std::size_t depth() const override { return 2; }
  void start(std::span<const Parcel> /*round*/) override { ++finished_; }
  std::uint64_t poll() override { return finished_; }
  void close() override {}

 protected:
  Mapping pool_;
  std::uint64_t finished_ = 0;
};

/// Cuts each round into slices of one message per column, and keeps a few all-gathers under way.
class MpiTransport final : public HostTransport {
 public:
  MpiTransport(Comm& lane, const Grid& grid, bool rdma)
      : grid_{grid},
        node_{lane.rank()},
        message_bytes_{knob("DS_MSG", rdma ? 4_MiB : 128_KiB)},
        most_gathers_{knob("DS_GATHERS", 8)},
        team_{dynamic_cast<MpiComm*>(&lane)} {
    if (grid.teams() == 1) return;
    own_team_ = lane.split(grid.team_of(node_), node_);
    own_column_ = lane.split(grid.column_of(node_), node_);
    team_ = dynamic_cast<MpiComm*>(own_team_.get());
    for (int node = 0; node < grid.nodes(); ++node) {
      if (grid.column_of(node) == grid.column_of(node_)) column_nodes_.push_back(node);
    }
  }

  [[nodiscard]] std::size_t depth() const override { return knob("DS_DEPTH", 6); }

  void start(std::span<const Parcel> round) override {
    const std::size_t count =
        divide_up(std::ranges::max(round, {}, &Parcel::bytes).bytes, message_bytes_ * 9 / 8);
    for (std::size_t number = 0; number < count; ++number) {
      Slice& slice = slices_.emplace_back(team_->size(), number + 1 == count);
      for (const Parcel& parcel : round) {
        const std::size_t words = parcel.bytes / word_bytes;
        const std::size_t begin = words * number / count;
        const int column = grid_.column_of(parcel.node);
        slice.offsets[column] = mpi_count(parcel.offset / word_bytes + begin);
        slice.counts[column] = mpi_count(words * (number + 1) / count - begin);
        if (own_column_ && column == grid_.column_of(node_)) broadcast(slice, column, parcel.node);
      }
    }
  }

  // Over TCP, one call into MPI moves one segment, so this goes on for as long as there is something to move.
  std::uint64_t poll() override {
    const std::uint64_t before = finished_;
    advance();
    for (int calls = 0; calls < 64 && finished_ == before && !slices_.empty(); ++calls) {
      const PollEffort effort;
      advance();
      if (!effort.did_anything()) break;
    }
    return finished_;
  }

 private:
  void advance() {
    while (gathering_ > 0 && complete(slices_.front().request)) {
      if (slices_.front().ends_round) ++finished_;
      slices_.pop_front();
      --gathering_;
    }
    while (gathering_ < std::min(most_gathers_, slices_.size()) && complete(slices_[gathering_].request)) {
      Slice& slice = slices_[gathering_++];
      check_mpi(MPI_Iallgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, pool_.bytes().data(), slice.counts.data(),
                                slice.offsets.data(), MPI_UINT64_T, team_->handle(), &slice.request),
                "MPI_Iallgatherv");
    }
  }

  struct Slice {
    Slice(int members, bool last) : counts(members), offsets(members), ends_round{last} {}

    std::vector<int> counts;
    std::vector<int> offsets;
    bool ends_round;
    MPI_Request request = MPI_REQUEST_NULL;  ///< First the column's broadcast, then the team's all-gather.
  };

  static bool complete(MPI_Request& request) {
    int flag = 0;
    check_mpi(MPI_Test(&request, &flag, MPI_STATUS_IGNORE), "MPI_Test");
    return flag != 0;
  }

  void broadcast(Slice& slice, int column, int reader) {
    const auto root = std::ranges::find(column_nodes_, reader) - column_nodes_.begin();
    check_mpi(
        MPI_Ibcast(&pool_.bytes()[slice.offsets[column] * word_bytes], slice.counts[column], MPI_UINT64_T,
                   static_cast<int>(root), dynamic_cast<MpiComm&>(*own_column_).handle(), &slice.request),
        "MPI_Ibcast");
  }

  Grid grid_;
  int node_;
  std::size_t message_bytes_;
  std::size_t most_gathers_;
  MpiComm* team_;
  std::unique_ptr<Comm> own_team_;
  std::unique_ptr<Comm> own_column_;
  std::vector<int> column_nodes_;
  std::deque<Slice> slices_;
  std::size_t gathering_ = 0;  ///< How many slices at the front are being all-gathered.
};

}  // namespace

std::unique_ptr<Transport> mpi_transport(Comm& lane, const Grid& grid, bool rdma) {
  if (lane.size() == 1) return std::make_unique<HostTransport>();
  return std::make_unique<MpiTransport>(lane, grid, rdma);
}

}  // namespace datastage
