#include "datastage/launch/mpi_comm.hpp"

#include <fmt/core.h>

#include <array>
#include <climits>
#include <numeric>
#include <utility>

#include "datastage/sys/backoff.hpp"
#include "datastage/sys/error.hpp"
#include "datastage/sys/hash.hpp"
#include "datastage/sys/pack.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// Open MPI's MPI_Iallgatherv sends to every rank directly, which only a small group can afford.
constexpr int most_direct_peers = 64;
/// Less than this in all is quicker through a tree.
constexpr std::uint64_t least_direct_bytes = 64_KiB;
/// The most that one call of MPI carries.
constexpr std::size_t piece_bytes = 32_MiB;
/// A message's size travels with this many of its bytes, so that a short one needs no second call.
constexpr std::size_t eager_bytes = 248;

class MpiRequest final : public Request {
 public:
  MpiRequest(MPI_Request handle, const MpiComm::Observer& observer) : handle_{handle}, observer_{observer} {}

  bool test() override {
    // A call advances a collective by one step at most, and the next step's messages may be here already.
    int complete = 0;
    for (int call = 0; call < 3 && complete == 0; ++call) {
      check_mpi(MPI_Test(&handle_, &complete, MPI_STATUS_IGNORE), "MPI_Test");
    }
    observer_(complete != 0);
    return complete != 0;
  }

 private:
  MPI_Request handle_;
  const MpiComm::Observer& observer_;
};

void wait_for(Request& request) {
  for (Backoff backoff; !request.test();) backoff.pause();
}

/// Names, sizes and modes travel in these messages, so they are checked as the data is.
std::string with_digest(std::string message) {
  if (!message.empty()) pack(message, digest_of(message));
  return message;
}

void strip_digest(std::string& message) {
  if (message.empty()) return;
  const std::size_t size = message.size() - std::min(message.size(), sizeof(Digest));
  if (message.substr(size) != packed(digest_of(std::string_view{message}.substr(0, size)))) {
    throw Error{Exit::transport, "a message between ranks was damaged in transit"};
  }
  message.resize(size);
}

std::vector<std::string> unpack_parts(std::string_view bytes) {
  std::vector<std::string> parts;
  for (Unpacker unpack{bytes}; !unpack.empty();) unpack(parts.emplace_back());
  return parts;
}

/// The parts of a buffer, back to back.
struct PartLayout {
  explicit PartLayout(std::span<const std::uint64_t> sizes) {
    for (const std::uint64_t size : sizes) {
      offsets.push_back(mpi_count(total));
      counts.push_back(mpi_count(size));
      total += size;
    }
  }

  [[nodiscard]] std::vector<std::string> cut(const char* buffer) const {
    std::vector<std::string> parts;
    parts.reserve(counts.size());
    for (std::size_t rank = 0; rank < counts.size(); ++rank) {
      parts.emplace_back(buffer + offsets[rank], counts[rank]);
    }
    return parts;
  }

  std::vector<int> counts;
  std::vector<int> offsets;
  std::uint64_t total = 0;
};

}  // namespace

void check_mpi(int result, const char* call) {
  if (result == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(result, text.data(), &length);
  throw Error{Exit::transport, fmt::format("{} failed: {}", call, text.data())};
}

int mpi_count(std::uint64_t count) {
  if (count > INT_MAX) throw Error{Exit::transport, fmt::format("{} elements overflow an MPI count", count)};
  return static_cast<int>(count);
}

MpiComm::MpiComm(MPI_Comm handle, Observer observer) : handle_{handle}, observer_{std::move(observer)} {
  check_mpi(MPI_Comm_set_errhandler(handle_, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
  check_mpi(MPI_Comm_rank(handle_, &rank_), "MPI_Comm_rank");
  check_mpi(MPI_Comm_size(handle_, &size_), "MPI_Comm_size");
}

void MpiComm::wait(MPI_Request request) {
  MpiRequest pending{request, observer_};
  wait_for(pending);
}

// MPI_Comm_split would gather and sort the whole communicator, to learn what every rank knows already.
std::unique_ptr<Comm> MpiComm::subgroup(const std::vector<int>& ranks) {
  MPI_Group whole = MPI_GROUP_NULL;
  MPI_Group members = MPI_GROUP_NULL;
  MPI_Comm part = MPI_COMM_NULL;
  check_mpi(MPI_Comm_group(handle_, &whole), "MPI_Comm_group");
  check_mpi(MPI_Group_incl(whole, mpi_count(ranks.size()), ranks.data(), &members), "MPI_Group_incl");
  check_mpi(MPI_Comm_create_group(handle_, members, subgroup_tag, &part), "MPI_Comm_create_group");
  MPI_Group_free(&members);
  MPI_Group_free(&whole);
  observer_(true);
  return std::make_unique<MpiComm>(part, observer_);
}

// UCX before 1.16 pairs the NICs of two nodes in no fixed order, and a TCP connection takes the NIC that its
// caller dialled. If both ranks call, their connections may all take one NIC. So only the lower rank calls.
void MpiComm::connect_all() {
  std::vector<MPI_Request> requests(size_, MPI_REQUEST_NULL);
  for (int peer = 0; peer < rank_; ++peer) {
    check_mpi(MPI_Irecv(nullptr, 0, MPI_BYTE, peer, greeting_tag, handle_, &requests[peer]), "MPI_Irecv");
  }
  for (int peer = rank_ + 1; peer < size_; ++peer) {
    check_mpi(MPI_Isend(nullptr, 0, MPI_BYTE, peer, greeting_tag, handle_, &requests[peer]), "MPI_Isend");
  }
  for (MPI_Request request : requests) wait(request);
}

std::unique_ptr<Request> MpiComm::start_reduce(std::span<std::uint64_t> values, Reduce how) {
  const std::array operations{MPI_SUM, MPI_MIN, MPI_MAX, MPI_BOR};
  MPI_Request request = MPI_REQUEST_NULL;
  check_mpi(MPI_Iallreduce(MPI_IN_PLACE, values.data(), mpi_count(values.size()), MPI_UINT64_T,
                           operations.at(static_cast<std::size_t>(how)), handle_, &request),
            "MPI_Iallreduce");
  return std::make_unique<MpiRequest>(request, observer_);
}

void MpiComm::reduce(std::span<std::uint64_t> values, Reduce how) {
  constexpr std::size_t most_per_call = piece_bytes / sizeof(std::uint64_t);
  for (std::size_t at = 0; at < values.size(); at += most_per_call) {
    wait_for(*start_reduce(values.subspan(at, std::min(most_per_call, values.size() - at)), how));
  }
}

void MpiComm::transfer(std::string& message, const StartTransfer& start) {
  struct {
    std::uint64_t size = 0;
    std::array<char, eager_bytes> first{};
  } head{message.size()};
  message.copy(head.first.data(), eager_bytes);
  wait(start(reinterpret_cast<char*>(&head), sizeof head));
  message.resize(head.size);
  std::copy_n(head.first.begin(), std::min(eager_bytes, message.size()), message.begin());
  for (std::size_t at = eager_bytes; at < message.size(); at += piece_bytes) {
    wait(start(&message[at], mpi_count(std::min(piece_bytes, message.size() - at))));
  }
}

// MPI_Igatherv would connect rank 0 to every other rank. In a binomial tree, each has a logarithmic number.
std::string MpiComm::gather_packed(std::string_view mine) {
  std::string subtree = packed(mine);
  for (int distance = 1; distance < size_; distance *= 2) {
    const bool sends = (rank_ & distance) != 0;
    const int peer = rank_ ^ distance;
    if (peer >= size_) continue;
    std::string message = sends ? with_digest(std::exchange(subtree, {})) : "";
    transfer(message, [&](char* bytes, int count) {
      MPI_Request request = MPI_REQUEST_NULL;
      if (sends) {
        check_mpi(MPI_Isend(bytes, count, MPI_BYTE, peer, gather_tag, handle_, &request), "MPI_Isend");
      } else {
        check_mpi(MPI_Irecv(bytes, count, MPI_BYTE, peer, gather_tag, handle_, &request), "MPI_Irecv");
      }
      return request;
    });
    if (sends) break;
    strip_digest(message);
    subtree += message;
  }
  return subtree;
}

std::vector<std::string> MpiComm::gather(std::string_view mine) { return unpack_parts(gather_packed(mine)); }

std::string MpiComm::broadcast(std::string_view bytes) {
  std::string message = rank_ == 0 ? with_digest(std::string{bytes}) : "";
  transfer(message, [&](char* piece, int count) {
    MPI_Request request = MPI_REQUEST_NULL;
    check_mpi(MPI_Ibcast(piece, count, MPI_BYTE, 0, handle_, &request), "MPI_Ibcast");
    return request;
  });
  strip_digest(message);
  return message;
}

std::vector<std::string> MpiComm::all_gather(std::string_view bytes) {
  const auto through_tree = [&] { return unpack_parts(broadcast(gather_packed(bytes))); };
  if (size_ > most_direct_peers) return through_tree();

  const std::string mine = with_digest(std::string{bytes});
  std::vector<std::uint64_t> sizes(size_);
  sizes[rank_] = mine.size();
  reduce(sizes, Reduce::sum);
  const std::uint64_t total = std::reduce(sizes.begin(), sizes.end());
  if (total == 0) return std::vector<std::string>(size_);
  if (total < least_direct_bytes || total > INT_MAX) return through_tree();

  const PartLayout layout{sizes};
  std::string buffer(total, '\0');
  mine.copy(&buffer[layout.offsets[rank_]], mine.size());
  MPI_Request request = MPI_REQUEST_NULL;
  check_mpi(MPI_Iallgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, buffer.data(), layout.counts.data(),
                            layout.offsets.data(), MPI_BYTE, handle_, &request),
            "MPI_Iallgatherv");
  wait(request);
  std::vector<std::string> parts = layout.cut(buffer.data());
  std::ranges::for_each(parts, strip_digest);
  return parts;
}

std::vector<std::string> MpiComm::all_to_all(std::vector<std::string> parts) {
  // Only the ranks that send anything have a row in the table of sizes.
  std::string row;
  for (int rank = 0; rank < size_; ++rank) {
    parts[rank] = with_digest(std::move(parts[rank]));
    if (rank != rank_ && !parts[rank].empty()) pack(row, rank, parts[rank].size());
  }
  const std::vector<std::string> rows = all_gather(row);

  std::vector<std::string> received(size_);
  received[rank_] = std::exchange(parts[rank_], {});
  std::vector<MPI_Request> requests;
  for (int peer = 0; peer < size_; ++peer) {
    for (Unpacker unpack{rows[peer]}; !unpack.empty();) {
      int to = 0;
      std::size_t bytes = 0;
      unpack(to, bytes);
      if (to != rank_) continue;
      received[peer].resize(bytes);
      check_mpi(MPI_Irecv(received[peer].data(), mpi_count(bytes), MPI_BYTE, peer, all_to_all_tag, handle_,
                          &requests.emplace_back()),
                "MPI_Irecv");
    }
    if (parts[peer].empty()) continue;
    check_mpi(MPI_Isend(parts[peer].data(), mpi_count(parts[peer].size()), MPI_BYTE, peer, all_to_all_tag,
                        handle_, &requests.emplace_back()),
              "MPI_Isend");
  }
  for (MPI_Request request : requests) wait(request);
  std::ranges::for_each(received, strip_digest);
  return received;
}

}  // namespace datastage
