#include "datastage/traffic/traffic.hpp"

#include "datastage/schedule/lanes.hpp"
#include "datastage/sys/pack.hpp"

namespace datastage {
namespace {

/// A piece is an arithmetic sequence, which is made and checked at the speed of memory.
class GeneratedIo final : public ChunkIo {
 public:
  explicit GeneratedIo(Digest seed) : seed_{seed} {}

  void load(const Chunk& /*chunk*/, std::span<const PlacedExtent> pieces,
            std::span<std::byte> slot) override {
    for (const PlacedExtent& piece : pieces) {
      for (Digest value = origin_of(piece); Digest & word : words_of(piece, slot)) word = value += step;
    }
  }

  void store(const Chunk& /*chunk*/, std::span<const PlacedExtent> pieces,
             std::span<std::byte> slot) override {
    Digest difference = 0;
    for (const PlacedExtent& piece : pieces) {
      for (Digest value = origin_of(piece); const Digest word : words_of(piece, slot)) {
        difference |= word ^ (value += step);
      }
    }
    if (difference != 0) throw Error{Exit::transport, "generated data was damaged in transit"};
  }

 private:
  static constexpr Digest step = 0x9e3779b97f4a7c15;

  static std::span<Digest> words_of(const PlacedExtent& piece, std::span<std::byte> slot) {
    return {reinterpret_cast<Digest*>(&slot[piece.offset]), divide_up(piece.bytes, sizeof(Digest))};
  }

  /// No two pieces are alike, so one that is stale or misplaced does not pass.
  [[nodiscard]] Digest origin_of(const PlacedExtent& piece) const {
    return digest_of(packed(piece.extent.index), seed_);
  }

  Digest seed_;
};

Share share_of_one_file(std::uint64_t bytes) {
  std::deque<std::string> entries(1);
  Entry{.size = bytes}.append_to(entries.front(), "");
  return make_share(Manifest{std::move(entries)}, {LaneOffer{}}, 0);
}

}  // namespace

Seconds carry_traffic(Job& job, const Exchange& exchange, std::uint64_t bytes, Waits& waits) {
  const Share share = share_of_one_file(bytes);
  GeneratedIo cargo{digest_of(packed(exchange.transport->poll(), job.cluster().local_rank))};
  Pipeline pipeline{job, exchange, Schedule{share, {}, exchange.sizing}, cargo, waits};
  job.drive(pipeline);
  return pipeline.duration();
}

void network_only(Job& job, const Options& options, const Binding& binding, RunStats& stats) {
  const Cluster& cluster = job.cluster();
  const std::uint64_t lane_bytes = cluster.has_lane() ? divide_up(options.network_bytes, cluster.lanes) : 0;
  Exchange exchange = lane_exchange(job, options, binding);
  stats.backend = exchange.backend;
  stats.bytes = options.network_bytes;
  job.guard([&] {
    exchange.fit(share_of_one_file(lane_bytes));
    exchange.allocate();
    job.enter_phase("move");
    carry_traffic(job, exchange, lane_bytes, stats.waits);
    job.enter_phase("close");
    exchange.transport->close();
  });
  stats.moved_bytes = stats.bytes;
}

}  // namespace datastage
