#include "datastage/cluster/mpi_comm.hpp"
#include "datastage/cluster/tuning.hpp"
#include "datastage/cluster/world.hpp"

namespace datastage {
namespace {

constexpr int roll_call_tag = 1;

class MpiWorld final : public World {
 public:
  explicit MpiWorld(Watchdog& watchdog)
      : watchdog_{watchdog}, comm_{MPI_COMM_WORLD, [this](bool complete) {
                                     complete ? watchdog_.feed() : call_roll();
                                   }} {}

  Comm& comm() override { return comm_; }

  [[nodiscard]] std::optional<int> silent_rank() const override {
    const Seconds lately = watchdog_.limit() / 2;
    if (since(called_) > lately || since(answered_) < lately) return std::nullopt;
    return neighbour(-1);
  }

#ifdef MPICH
  // MPICH 4.0 over UCX's TCP sometimes never returns from MPI_Finalize.
  [[nodiscard]] Seconds finalize_limit() const override { return Seconds{2 + comm_.size() / 256}; }
#endif

  void finalize() override { MPI_Finalize(); }

  // MPI_THREAD_FUNNELED does not promise that this works off the main thread, but when that thread is stuck
  // there is no other way to reach a stopped rank, and nothing left to lose.
  void abort(Exit status) override { MPI_Abort(MPI_COMM_WORLD, static_cast<int>(status)); }

 private:
  [[nodiscard]] int neighbour(int step) const { return (comm_.rank() + comm_.size() + step) % comm_.size(); }

  /// When a collective is overdue, every rank that still runs says so to the next. So the rank after a
  /// stopped one, and only that rank, hears nothing. A healthy job sends none of these messages.
  void call_roll() {
    const Seconds interval = watchdog_.limit() / 8;
    if (watchdog_.hunger() < 3 * interval || since(called_) < interval) return;
    called_ = Clock::now();
    MPI_Request request = MPI_REQUEST_NULL;
    check_mpi(MPI_Isend(nullptr, 0, MPI_BYTE, neighbour(1), roll_call_tag, MPI_COMM_WORLD, &request),
              "MPI_Isend");
    MPI_Request_free(&request);
    for (int waiting = 0;
         MPI_Iprobe(neighbour(-1), roll_call_tag, MPI_COMM_WORLD, &waiting, MPI_STATUS_IGNORE),
             waiting != 0;) {
      MPI_Recv(nullptr, 0, MPI_BYTE, neighbour(-1), roll_call_tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      answered_ = Clock::now();
    }
  }

  Watchdog& watchdog_;
  MpiComm comm_;
  std::atomic<Clock::time_point> called_{};
  std::atomic<Clock::time_point> answered_{};
};

}  // namespace

std::unique_ptr<World> mpi_world(Watchdog& watchdog, NicFacts nics) {
  const MpiDefaults defaults{nics};
  int provided = 0;
  check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided), "MPI_Init_thread");
  return std::make_unique<MpiWorld>(watchdog);
}

}  // namespace datastage
