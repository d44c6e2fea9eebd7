#include "datastage/traffic/traffic.hpp"

#include "datastage/engine/nic_timing.hpp"
#include "datastage/engine/pipeline.hpp"
#include "datastage/schedule/lanes.hpp"
#include "datastage/sys/pack.hpp"

namespace datastage {
namespace {

/// An extent is an arithmetic sequence, which is made and checked at the speed of memory.
class GeneratedIo final : public ChunkIo {
 public:
  explicit GeneratedIo(Digest seed) : seed_{seed} {}

  void read(const Chunk& /*chunk*/, Extents extents, std::span<std::byte> slot) override {
    for (const PlacedExtent& extent : extents) {
      Digest value = first_value(extent);
      for (Digest& word : words_of(extent, slot)) {
        word = value;
        value += step;
      }
    }
  }

  void write(const Chunk& /*chunk*/, Extents extents, std::span<std::byte> slot, NodeId /*reader*/) override {
    Digest difference = 0;
    for (const PlacedExtent& extent : extents) {
      Digest value = first_value(extent);
      for (const Digest word : words_of(extent, slot)) {
        difference |= word ^ value;
        value += step;
      }
    }
    if (difference != 0) throw Error{Exit::transport, "generated data was damaged in transit"};
  }

 private:
  static constexpr Digest step = 0x9e3779b97f4a7c15;

  static std::span<Digest> words_of(const PlacedExtent& extent, std::span<std::byte> slot) {
    return {reinterpret_cast<Digest*>(&slot[extent.offset]), divide_up(extent.bytes, sizeof(Digest))};
  }

  /// No two extents are alike, so one that is stale or misplaced does not pass.
  [[nodiscard]] Digest first_value(const Extent& extent) const {
    return digest_of(packed(extent.index), seed_);
  }

  Digest seed_;
};

Share share_of_one_file(std::uint64_t bytes) {
  std::deque<std::string> entries(1);
  Entry{.size = bytes}.append_to(entries.front(), "");
  return make_share(Manifest{std::move(entries)}, {LaneOffer{}}, 0);
}

}  // namespace

Seconds carry_traffic(Job& job, Exchange& exchange, std::uint64_t bytes, PipelineStats& stats) {
  const Share share = share_of_one_file(bytes);
  const Digest seed = digest_of(packed(exchange.transport->poll(), job.cluster().lane));
  Pipeline pipeline{job, exchange, {.nodes_with_source = exchange.comm->size()}, stats};
  pipeline.add(
      {std::make_shared<ReadList>(share, Demand{}, exchange.sizing), std::make_shared<GeneratedIo>(seed)});
  pipeline.close();
  job.drive(pipeline);
  return pipeline.duration();
}

void network_only(Engine& engine) {
  Job& job = engine.job();
  const Options& options = engine.options();
  RunStats& stats = engine.stats();
  const Cluster& cluster = job.cluster();
  const std::uint64_t lane_bytes = cluster.has_lane() ? divide_up(options.network_bytes, cluster.lanes) : 0;
  Exchange& exchange = engine.connect_lane();
  stats.bytes = options.network_bytes;
  job.guard([&] {
    exchange.fit(divide_up(lane_bytes, block_bytes));
    exchange.allocate();
    job.clock().enter(PhaseId::move);
    carry_traffic(job, exchange, lane_bytes, stats.pipeline);
    job.clock().enter(PhaseId::close);
    time_nics(engine, exchange);
    exchange.transport->close();
  });
  stats.moved_bytes = stats.bytes;
}

}  // namespace datastage
