#include <unistd.h>

#include <utility>

#include "datastage/launch/mpi_comm.hpp"
#include "datastage/launch/tuning.hpp"
#include "datastage/launch/world.hpp"
#include "datastage/sys/launcher.hpp"
#include "datastage/sys/shared_library.hpp"

namespace datastage {
namespace {

/// Finds out which rank holds up a collective. When one is overdue, every rank that still runs says so to the
/// next. The rank after a stopped one hears nothing, and tells rank 0. A healthy job sends nothing.
class RollCall {
 public:
  RollCall(const Watchdog& watchdog, const Comm& world) : watchdog_{watchdog}, world_{world} {}

  /// For the main thread, while it waits.
  void poll() {
    if (watchdog_.hunger() < 2 * interval()) return;
    listen();
    if (since(called_) < interval()) return;
    if (since(std::exchange(called_, Clock::now())) > 3 * interval()) answered_ = called_;
    send(neighbour(world_.rank(), 1), present_tag);
    if (since(answered_) < 2.5 * interval()) return;
    suspect_rank_before(world_.rank());
    if (world_.rank() > 1) send(0, absent_tag);
  }

  /// For any thread.
  [[nodiscard]] std::optional<int> silent_rank() const {
    return since(suspected_) < 3 * interval() ? std::optional{suspect_.load()} : std::nullopt;
  }

  void listen() {
    for (const MpiTag tag : {present_tag, absent_tag}) {
      MPI_Status status;
      for (int waiting = 0;
           MPI_Iprobe(MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &waiting, &status), waiting != 0;) {
        MPI_Recv(nullptr, 0, MPI_BYTE, status.MPI_SOURCE, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (tag == present_tag) answered_ = Clock::now();
        if (tag == absent_tag) suspect_rank_before(status.MPI_SOURCE);
      }
    }
  }

 private:
  [[nodiscard]] Seconds interval() const { return watchdog_.limit() / 8; }
  [[nodiscard]] int neighbour(int rank, int step) const {
    return (rank + world_.size() + step) % world_.size();
  }

  void suspect_rank_before(int rank) {
    suspect_ = neighbour(rank, -1);
    suspected_ = Clock::now();
  }

  /// The receiver may be dead, so failure is no news.
  static void send(int rank, MpiTag tag) {
    MPI_Request request = MPI_REQUEST_NULL;
    if (MPI_Isend(nullptr, 0, MPI_BYTE, rank, tag, MPI_COMM_WORLD, &request) == MPI_SUCCESS) {
      MPI_Request_free(&request);
    }
  }

  const Watchdog& watchdog_;
  const Comm& world_;
  Clock::time_point called_;
  Clock::time_point answered_;
  std::atomic<Clock::time_point> suspected_{};
  std::atomic<int> suspect_{0};
};

/// Over UCX's TCP, MPICH before 4.2 deadlocks in most calls of MPI_Finalize: ranks wait in the launcher's
/// barrier while others wait for their acknowledgements (MPICH pull request 6596).
bool finalize_would_hang([[maybe_unused]] NicFacts nics) {
#if defined(MPICH) && MPICH_NUMVERSION < 40200000
  return !nics.rdma && ucx_is_loaded();
#else
  return false;
#endif
}

class MpiWorld final : public World {
 public:
  MpiWorld(Watchdog& watchdog, NicFacts nics)
      : comm_{MPI_COMM_WORLD, [&](bool complete) { complete ? watchdog.feed() : roll_call_.poll(); }},
        roll_call_{watchdog, comm_},
        finalize_hangs_{finalize_would_hang(nics)} {}

  Comm& comm() override { return comm_; }
  [[nodiscard]] std::optional<int> silent_rank() const override { return roll_call_.silent_rank(); }

  [[nodiscard]] Seconds finalize_limit() const override {
    return Seconds{(finalize_hangs_ ? 2 : 30) + comm_.size() / 256};
  }

  void finalize() override {
    dup2(STDERR_FILENO, STDOUT_FILENO);  // UCX logs to stdout, whose last line is ours.
    roll_call_.listen();                 // UCX warns of messages that nobody received.
    if (!finalize_hangs_ || !leave_hydra()) MPI_Finalize();
  }

  void take_leave() override { leave_pmix(); }

  // MPI_THREAD_FUNNELED does not promise that this works off the main thread, but when that thread is stuck
  // there is no other way to reach a stopped rank, and nothing left to lose.
  void abort(Exit status) override { MPI_Abort(MPI_COMM_WORLD, static_cast<int>(status)); }

 private:
  MpiComm comm_;
  RollCall roll_call_;
  bool finalize_hangs_;
};

}  // namespace

std::unique_ptr<World> mpi_world(Watchdog& watchdog, NicFacts nics) {
  EnvironmentDefaults defaults;  // Not for longer: NCCL's network plugins use hwloc too, and need all of it.
  offer_mpi_defaults(defaults, nics);
  int provided = 0;
  check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided), "MPI_Init_thread");
  return std::make_unique<MpiWorld>(watchdog, nics);
}

}  // namespace datastage
