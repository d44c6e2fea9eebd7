#include "datastage/traffic/traffic.hpp"

#include "datastage/plan/lanes.hpp"
#include "datastage/sys/pack.hpp"

namespace datastage {
namespace {

/// A piece is an arithmetic sequence, which is made and checked at the speed of memory.
class GeneratedCargo final : public Cargo {
 public:
  explicit GeneratedCargo(Digest seed) : seed_{seed} {}

  void load(const Chunk& /*chunk*/, std::span<const Piece> pieces, std::span<std::byte> slot) override {
    for (const Piece& piece : pieces) {
      for (Digest value = origin_of(piece); Digest & word : words_of(piece, slot)) word = value += step;
    }
  }

  void store(const Chunk& /*chunk*/, std::span<const Piece> pieces, std::span<std::byte> slot) override {
    Digest difference = 0;
    for (const Piece& piece : pieces) {
      for (Digest value = origin_of(piece); const Digest word : words_of(piece, slot)) {
        difference |= word ^ (value += step);
      }
    }
    if (difference != 0) throw Error{Exit::transport, "generated data was damaged in transit"};
  }

 private:
  static constexpr Digest step = 0x9e3779b97f4a7c15;

  static std::span<Digest> words_of(const Piece& piece, std::span<std::byte> slot) {
    return {reinterpret_cast<Digest*>(&slot[piece.offset]), divide_up(piece.bytes, sizeof(Digest))};
  }

  /// No two pieces are alike, so one that is stale or misplaced does not pass.
  [[nodiscard]] Digest origin_of(const Piece& piece) const {
    return digest_of(packed(piece.span.index), seed_);
  }

  Digest seed_;
};

Share share_of_one_file(std::uint64_t bytes) {
  std::deque<std::string> entries(1);
  Entry{.size = bytes}.append_to(entries.front(), "");
  return make_share(Manifest{std::move(entries)}, {LaneOffer{}}, 0);
}

}  // namespace

Seconds carry_traffic(Job& job, const Conveyor& conveyor, std::uint64_t bytes, Waits& waits) {
  const Share share = share_of_one_file(bytes);
  GeneratedCargo cargo{digest_of(packed(conveyor.transport->poll(), job.cluster().local_rank))};
  Mover mover{job, conveyor, Planner{share, {}, conveyor.sizing}, cargo, waits};
  job.drive(mover);
  return mover.duration();
}

void network_only(Job& job, const Options& options, const Binding& binding, Tally& tally) {
  const Cluster& cluster = job.cluster();
  const std::uint64_t lane_bytes = cluster.carries() ? divide_up(options.network_bytes, cluster.lanes) : 0;
  Conveyor conveyor = lane_conveyor(job, options, binding);
  tally.backend = conveyor.backend;
  tally.bytes = options.network_bytes;
  job.guard([&] {
    conveyor.fit(share_of_one_file(lane_bytes));
    conveyor.allocate();
    job.enter_phase("move");
    carry_traffic(job, conveyor, lane_bytes, tally.waits);
    job.enter_phase("close");
    conveyor.transport->close();
  });
  tally.moved_bytes = tally.bytes;
}

}  // namespace datastage
