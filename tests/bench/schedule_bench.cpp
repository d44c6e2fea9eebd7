// Times what one rank computes to schedule 10 million files on 2,048 nodes of 8 ranks, and prints it as JSON.

#include <fmt/core.h>

#include <random>

#include "../support/simulated_lane.hpp"
#include "datastage/schedule/lanes.hpp"
#include "datastage/sys/clock.hpp"

namespace {

using namespace datastage;

constexpr std::uint64_t bench_files = 10'000'000;
constexpr int bench_nodes = 2048;
constexpr std::size_t bench_lanes = 8;
constexpr std::uint64_t shard_bytes = 1_GiB;

/// Lane 0's entries, in the disorder of a walk: images of about 140 KB, and a shard for every thousand.
std::deque<std::string> walked_entries() {
  std::mt19937_64 random{1};
  std::lognormal_distribution<double> image_bytes{11.5, 0.8};
  std::deque<std::string> blobs(1);
  for (std::uint64_t file = 0; file < bench_files / bench_lanes; ++file) {
    const Entry entry{.size =
                          file % 1000 == 0 ? shard_bytes : static_cast<std::uint64_t>(image_bytes(random))};
    entry.append_to(blobs.back(), fmt::format("/train/class{:05}/{:016x}.jpg", random() % 20000, random()));
    if (blobs.back().size() > 1_MiB) blobs.emplace_back();
  }
  return blobs;
}

}  // namespace

int main() {
  std::deque<std::string> blobs = walked_entries();
  const auto start = Clock::now();
  Manifest owned{std::move(blobs)};
  std::uint64_t lane_bytes = 0;
  for (std::uint32_t index = 0; index < owned.size(); ++index) lane_bytes += owned[index].size;
  // The other lanes are taken to be like this one.
  const std::vector offers(bench_lanes, make_offer(owned, lane_bytes * bench_lanes, bench_lanes));
  const Share share = make_share(std::move(owned), offers, 0);
  const Sizing sizing = size_buffers(512_MiB, 8_MiB, bench_nodes);
  const auto list = std::make_shared<ReadList>(share, Demand{}, sizing);
  std::uint64_t rounds = 0;
  std::uint64_t shard_reads = 0;
  std::uint64_t short_shard_reads = 0;
  SimulatedLane lane{sizing, std::vector<SimulatedLane::Node>(bench_nodes), bench_nodes};
  lane.on_batch = [&](const Batch& batch) {
    for (const Shipment& shipment : batch.shipments) {
      rounds += shipment.ends_round ? 1 : 0;
      ChunkPlace place = shipment.order.place;
      for (const PlacedExtent& extent : list->cut(place).extents) {
        if (share.entries[extent.entry].size != shard_bytes) continue;
        ++shard_reads;
        short_shard_reads += extent.bytes < 4_MiB ? 1 : 0;
      }
    }
  };
  lane.run(list);
  fmt::print(
      R"({{"seconds": {:.2f}, "dataset_tb": {:.1f}, "rounds": {}, "shard_reads": {}, "under_4_mib": {}}})"
      "\n",
      since(start).count(), static_cast<double>(lane_bytes * bench_lanes) / 1e12, rounds, shard_reads,
      short_shard_reads);
}
