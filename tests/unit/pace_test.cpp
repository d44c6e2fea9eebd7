#include "datastage/transport/pace.hpp"

#include <doctest/doctest.h>

namespace datastage {
namespace {

TEST_CASE("messages grow with the rate, but only while MPI keeps the thread busy") {
  const auto message_bytes = [](bool rdma, double rate, double busy) {
    Pace pace{rdma};
    constexpr std::chrono::milliseconds round_time{100};
    for (int round = 0; round < 20; ++round) {
      pace.note_time_in_mpi(round_time * busy);
      pace.note_round(static_cast<std::uint64_t>(rate / 10), Clock::time_point{round * round_time});
    }
    return pace.message_bytes();
  };
  CHECK(message_bytes(false, 1.2e9, 0.3) == 128_KiB);
  CHECK(message_bytes(false, 14e6, 0.9) == 128_KiB);
  CHECK(message_bytes(false, 150e6, 0.9) == 512_KiB);
  CHECK(message_bytes(false, 3e9, 0.9) == 2_MiB);
  CHECK(message_bytes(true, 14e6, 0.9) == 1_MiB);
  CHECK(message_bytes(true, 50e9, 0.9) == 2_MiB);
}

}  // namespace
}  // namespace datastage
