#include <deque>

#include "datastage/transport/mpi.hpp"
#include "datastage/transport/mpi_requests.hpp"
#include "datastage/transport/poll_effort.hpp"
#include "datastage/transport/slices.hpp"

namespace datastage {
namespace {

/// A chunk goes in slices, so that a node passes its start on while its end still arrives.
class MpiRelay final : public Relay {
 public:
  explicit MpiRelay(const Peers& peers) : ranks_{peers.ranks} {}

  void start(std::span<std::byte> chunk, const Route& route, std::size_t message_bytes) override {
    do {
      const auto bytes = chunk.first(std::min(chunk.size(), message_bytes));
      chunk = chunk.subspan(bytes.size());
      PendingSlice& slice = slices_.emplace_back(PendingSlice{bytes, route.to, chunk.empty()});
      if (!route.from) continue;
      check_mpi(MPI_Irecv(bytes.data(), mpi_count(bytes.size() / word_bytes), MPI_UINT64_T,
                          rank_of(*route.from), relay_tag, MPI_COMM_WORLD, slice.requests.add()),
                "MPI_Irecv");
    } while (!chunk.empty());
  }

  std::uint64_t poll() override {
    const std::uint64_t before = finished_;
    poll_while_moving([&] {
      advance();
      return finished_ == before && !slices_.empty();
    });
    return finished_;
  }

 private:
  struct PendingSlice {
    std::span<std::byte> bytes;
    std::vector<NodeId> to;
    bool ends_chunk = false;
    Requests requests;
  };

  [[nodiscard]] int rank_of(NodeId node) const { return ranks_.at(node.index()).value(); }

  void advance() {
    // Slices are passed on in order, which is how the next node tells them apart. One that ends here holds up
    // no other, or the two trees would wait for each other.
    const auto is_ready = [](PendingSlice& slice) {
      return slice.to.empty() || slice.requests.are_complete();
    };
    while (forwarding_ < slices_.size() && is_ready(slices_[forwarding_])) forward(slices_[forwarding_++]);
    while (forwarding_ > 0 && slices_.front().requests.are_complete()) {
      if (slices_.front().ends_chunk) ++finished_;
      slices_.pop_front();
      --forwarding_;
    }
  }

  // A chunk is over only once its receivers have given it a slot. Otherwise MPI would buffer all that a fast
  // sender has for a slow disk.
  void forward(PendingSlice& slice) {
    const auto send = slice.ends_chunk ? MPI_Issend : MPI_Isend;
    for (const NodeId node : slice.to) {
      check_mpi(send(slice.bytes.data(), mpi_count(slice.bytes.size() / word_bytes), MPI_UINT64_T,
                     rank_of(node), relay_tag, MPI_COMM_WORLD, slice.requests.add()),
                "MPI_Isend");
    }
  }

  std::vector<WorldRank> ranks_;
  std::deque<PendingSlice> slices_;
  std::size_t forwarding_ = 0;  ///< How many slices at the front need no further call.
  std::uint64_t finished_ = 0;
};

}  // namespace

std::unique_ptr<Relay> mpi_relay(const Peers& peers) { return std::make_unique<MpiRelay>(peers); }

}  // namespace datastage
