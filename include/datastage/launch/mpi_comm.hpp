#pragma once

#include <mpi.h>

#include <cstdint>
#include <functional>

#include "datastage/comm/comm.hpp"

namespace datastage {

/// Throws Error with Exit::transport unless `result` is MPI_SUCCESS.
void check_mpi(int result, const char* call);
/// Throws Error if `count` does not fit MPI's int.
[[nodiscard]] int mpi_count(std::uint64_t count);

/// Of point-to-point messages. Open MPI sends those of subgroup() among them, so it needs a tag too.
enum MpiTag : std::uint8_t {
  all_to_all_tag,
  present_tag,
  absent_tag,
  hand_over_tag,
  subgroup_tag,
  greeting_tag,
  gather_tag
};

class MpiComm final : public Comm {
 public:
  /// Called after each look at a request, with whether it was complete.
  using Observer = std::function<void(bool)>;

  /// MPI_Finalize frees `handle`.
  MpiComm(MPI_Comm handle, Observer observer);

  [[nodiscard]] MPI_Comm handle() const { return handle_; }
  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }
  std::unique_ptr<Comm> subgroup(const std::vector<int>& ranks) override;
  void reduce(std::span<std::uint64_t> values, Reduce how) override;
  std::unique_ptr<Request> start_reduce(std::span<std::uint64_t> values, Reduce how) override;
  std::vector<std::string> gather(std::string_view mine) override;
  std::string broadcast(std::string_view bytes) override;
  std::vector<std::string> all_gather(std::string_view bytes) override;
  std::vector<std::string> all_to_all(std::vector<std::string> parts) override;

  /// Collective over this communicator, which must be small. Opens a connection between every two ranks.
  void connect_all();

 private:
  /// Starts a call on a buffer and a count of bytes, and returns its request.
  using StartTransfer = std::function<MPI_Request(char*, int)>;

  void wait(MPI_Request request);
  /// Sends or receives a message of any length: its size first, then its bytes in bounded pieces.
  void transfer(std::string& message, const StartTransfer& start);
  /// On rank 0, the packed bytes of all ranks, in their order.
  [[nodiscard]] std::string gather_packed(std::string_view mine);

  MPI_Comm handle_;
  Observer observer_;
  int rank_ = 0;
  int size_ = 0;
};

}  // namespace datastage
