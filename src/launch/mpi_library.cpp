#include <unistd.h>

#include <list>
#include <map>

#include "datastage/comm/mpi.hpp"
#include "datastage/launch/library.hpp"
#include "datastage/sys/launcher.hpp"
#include "datastage/sys/shared_library.hpp"

namespace datastage {
namespace {

bool is_complete(MPI_Request& request) {
  int flag = 0;
  check_mpi(MPI_Test(&request, &flag, MPI_STATUS_IGNORE), "MPI_Test");
  return flag != 0;
}

/// Point-to-point messages on MPI_COMM_WORLD.
class MpiNetwork final : public Network {
 public:
  explicit MpiNetwork(Library::Observer observer) : observer_{std::move(observer)} {
    check_mpi(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
    check_mpi(MPI_Comm_rank(MPI_COMM_WORLD, &rank_), "MPI_Comm_rank");
    check_mpi(MPI_Comm_size(MPI_COMM_WORLD, &size_), "MPI_Comm_size");
  }

  [[nodiscard]] WorldRank rank() const override { return WorldRank{rank_}; }
  [[nodiscard]] int size() const override { return size_; }

  void send(WorldRank receiver, Tag tag, Message message) override {
    Outgoing& outgoing = outgoing_[tag].emplace_back(Outgoing{std::move(message)});
    const int result = MPI_Isend(outgoing.message->data(), mpi_count(outgoing.message->size()), MPI_BYTE,
                                 receiver.value(), static_cast<int>(tag), MPI_COMM_WORLD, &outgoing.request);
    if (tag != Tag::roll_call) return check_mpi(result, "MPI_Isend");
    // Nobody waits for a roll call, and its receiver may well be dead.
    if (result == MPI_SUCCESS) MPI_Request_free(&outgoing.request);
  }

  bool has_sent_all(Tag tag) override {
    std::list<Outgoing>& pending = outgoing_[tag];
    while (!pending.empty() && is_complete(pending.front().request)) pending.pop_front();
    return pending.empty();
  }

  std::optional<std::string> try_receive(std::optional<WorldRank> sender, Tag tag) override {
    const int source = sender ? sender->value() : MPI_ANY_SOURCE;
    Incoming& incoming = incoming_[{source, tag}];
    if (!incoming.has_begun) begin_receiving(source, tag, incoming);
    if (!incoming.has_begun || !is_complete(incoming.request)) return std::nullopt;
    incoming.has_begun = false;
    if (tag <= Tag::lane) observer_.on_message();
    return std::move(incoming.message);
  }

  void note_waiting() override { observer_.on_waiting(); }

 private:
  struct Outgoing {
    Message message;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  struct Incoming {
    std::string message;
    MPI_Request request = MPI_REQUEST_NULL;
    bool has_begun = false;
  };

  static void begin_receiving(int source, Tag tag, Incoming& incoming) {
    // A probe may look first and make progress afterwards, so only a second one sees what has just come.
    int has_come = 0;
    MPI_Status status;
    for (int probes = 0; probes < 2 && has_come == 0; ++probes) {
      check_mpi(MPI_Iprobe(source, static_cast<int>(tag), MPI_COMM_WORLD, &has_come, &status), "MPI_Iprobe");
    }
    if (has_come == 0) return;
    int bytes = 0;
    check_mpi(MPI_Get_count(&status, MPI_BYTE, &bytes), "MPI_Get_count");
    incoming.message.assign(bytes, '\0');
    check_mpi(MPI_Irecv(incoming.message.data(), bytes, MPI_BYTE, status.MPI_SOURCE, status.MPI_TAG,
                        MPI_COMM_WORLD, &incoming.request),
              "MPI_Irecv");
    incoming.has_begun = true;
  }

  Library::Observer observer_;
  int rank_ = 0;
  int size_ = 0;
  std::map<Tag, std::list<Outgoing>> outgoing_;
  std::map<std::pair<int, Tag>, Incoming> incoming_;  ///< By source.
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

class MpiLibrary final : public Library {
 public:
  MpiLibrary(Observer observer, NicFacts nics)
      : network_{std::move(observer)}, finalize_hangs_{finalize_would_hang(nics)} {}

  Network& network() override { return network_; }

  [[nodiscard]] Seconds finalize_limit() const override {
    return Seconds{(finalize_hangs_ ? 2 : 30) + network_.size() / 256};
  }

  void finalize() override {
    dup2(STDERR_FILENO, STDOUT_FILENO);  // UCX logs to stdout, whose last line is ours.
    if (!finalize_hangs_ || !leave_hydra()) MPI_Finalize();
  }

  void take_leave() override { leave_pmix(); }

  // MPI_THREAD_FUNNELED does not promise that this works off the main thread, but when that thread is stuck
  // there is no other way to reach a stopped rank, and nothing left to lose.
  void abort(Exit status) override { MPI_Abort(MPI_COMM_WORLD, static_cast<int>(status)); }

 private:
  MpiNetwork network_;
  bool finalize_hangs_;
};

}  // namespace

std::unique_ptr<Library> mpi_library(Library::Observer observer, NicFacts nics) {
  EnvironmentDefaults defaults;  // Not for longer: DAOS and NCCL's plugins may start a UCX of their own.
  offer_mpi_defaults(defaults, nics);
  int provided = 0;
  check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided), "MPI_Init_thread");
  return std::make_unique<MpiLibrary>(std::move(observer), nics);
}

}  // namespace datastage
