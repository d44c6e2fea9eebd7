// Properties of the pure schedule, for seeded random datasets and clusters.

#include <doctest/doctest.h>

#include <array>
#include <bit>
#include <climits>
#include <functional>
#include <map>
#include <random>
#include <set>

#include "../support/simulated_lane.hpp"
#include "datastage/schedule/lanes.hpp"

using namespace datastage;

namespace {

struct ScheduleDice {
  std::mt19937_64 engine;

  std::uint64_t below(std::uint64_t limit) { return engine() % limit; }
  /// Each power of two up to `most` is about as likely.
  std::uint64_t scale(std::uint64_t most) {
    return 1 + below(std::max<std::uint64_t>(most >> below(std::bit_width(most)), 1));
  }
};

/// Gathers the properties that fail: millions of CHECKs would be slow, and bury the first.
struct Breaches {
  std::string text;

  void expect(bool holds, const char* property) {
    if (!holds && text.find(property) == std::string::npos) text.append(property).append("; ");
  }
};

void add_plain_file(std::string& blob, std::uint64_t size) {
  Entry{.size = size}.append_to(blob, "/" + std::to_string(blob.size()));
}

/// Files of all sizes, some on a boundary, some sparse and some with two names, among directories.
std::string random_dataset(ScheduleDice& dice, int nodes) {
  std::string blob;
  for (std::uint64_t number = dice.scale(100); number > 0; --number) {
    const std::string path = "/" + std::to_string(number);
    Entry entry{.size = dice.scale(number % 16 == 1 ? 1_GiB : 8_MiB) - 1,
                .finder = static_cast<std::int16_t>(dice.below(nodes + 1) - 1)};
    if (dice.below(4) == 0) entry.size = round_up(entry.size + 1, block_bytes) + dice.below(3) - 1;
    std::vector<Range> data;
    if (!entry.is_small() && dice.below(4) == 0) {
      entry.sparse = true;
      entry.size += 4_GiB;
      const std::uint64_t blocks = divide_up(entry.size, block_bytes);
      data = {{dice.below(5), 5 + dice.below(5)}, {blocks - dice.scale(40), blocks}};
    }
    if (dice.below(8) == 0) entry.link_group = dice.engine() | 1U;
    entry.append_to(blob, path, {}, data);
    if (entry.link_group != 0) entry.append_to(blob, path + "-again", {}, data);
    if (dice.below(8) == 0) Entry{.kind = Kind::directory}.append_to(blob, path + "-dir");
  }
  return blob;
}

/// The share of every lane, made as a job makes them.
std::vector<Share> divide_among_lanes(const std::string& dataset, std::size_t lanes) {
  std::vector<std::string> blobs(lanes);
  std::uint64_t bytes = 0;
  for_each_entry(dataset, [&](const Entry& entry) {
    blobs[owning_lane(entry, lanes)] += entry.bytes();
    bytes += entry.data_bytes();
  });
  std::vector<LaneOffer> offers;
  for (const std::string& blob : blobs) offers.push_back(make_offer(Manifest{{blob}}, bytes, lanes));
  std::vector<Share> shares;
  for (const std::string& blob : blobs) shares.push_back(make_share(Manifest{{blob}}, offers, shares.size()));
  return shares;
}

/// Runs of blocks come from the source or from a warm node, and go to all nodes, to one or to none. The
/// blocks of a small file are alike.
Demand random_demand(ScheduleDice& dice, const Share& share, int nodes) {
  if (dice.below(3) == 0) return {};
  Demand demand{.groups = {{}, {{NodeId{0}}}}};
  for (const Extent& extent : share.extents) {
    for (std::uint64_t left = extent.blocks, run = 0; left > 0; left -= run) {
      run = share.entries[extent.entry].is_small() ? left : dice.scale(left);
      const std::array<std::uint8_t, 3> receivers{Demand::everyone, Demand::nobody, 1};
      Demand::OfBlock wanted{.receivers = receivers[dice.below(3)]};
      if (dice.below(2) == 0) wanted.forwarder = NodeId{static_cast<int>(dice.below(nodes))};
      demand.blocks.insert(demand.blocks.end(), run, wanted);
    }
  }
  return demand;
}

void check_chunk(const Chunk& chunk, const Share& share, const Sizing& sizing, Breaches& breaches) {
  std::uint64_t end = 0;
  std::uint64_t payload = 0;
  std::uint32_t digests = 0;
  for (const PlacedExtent& extent : chunk.extents) {
    const Entry& entry = share.entries[extent.entry];
    breaches.expect(extent.bytes > 0 && extent.bytes == share.bytes_of(extent).size(), "extent sizes");
    breaches.expect(extent.offset >= end && extent.first_digest == digests, "extents do not overlap");
    breaches.expect(!entry.is_small() || extent.bytes == entry.size || entry.size > sizing.chunk_bytes,
                    "small files stay whole if a chunk can hold them");
    breaches.expect(entry.is_small() || extent.offset % page_bytes == 0, "large extents start on a page");
    end = extent.offset + round_up(extent.bytes, entry.is_small() ? 1 : page_bytes);
    payload += extent.bytes;
    digests += extent.blocks;
  }
  breaches.expect(payload > 0 && chunk.payload_bytes == payload, "chunks count their payload");
  breaches.expect(chunk.digests_offset >= end && chunk.digest_count == digests, "digests follow the extents");
  breaches.expect(chunk.bytes() <= sizing.slot_bytes, "chunks fit their slots");
  breaches.expect(chunk.bytes() % sizeof(std::uint64_t) == 0, "chunks are whole words");
}

/// Calls `visit(order, extent)` for each extent that a healthy lane sends.
void run_schedule(const Share& share, const Demand& demand, const Sizing& sizing, Breaches& breaches,
                  const std::function<void(const Order&, const PlacedExtent&)>& visit) {
  const int nodes = sizing.grid.nodes();
  const auto list = std::make_shared<ReadList>(share, demand, sizing);
  std::uint64_t bytes = 0;
  std::set<ColumnId> columns;
  SimulatedLane lane{sizing, std::vector<SimulatedLane::Node>(nodes, {.rate = 1e10}), nodes};
  lane.on_batch = [&](const Batch& batch) {
    for (const Shipment& shipment : unpack_batch(pack_batch(batch)).shipments) {
      const Order& order = shipment.order;
      breaches.expect(columns.insert(sizing.grid.column_of(order.reader)).second, "one chunk per column");
      if (shipment.ends_round) columns.clear();
      ChunkPlace place = order.place;
      const Chunk chunk = list->cut(place);
      check_chunk(chunk, share, sizing, breaches);
      bytes += chunk.payload_bytes;
      for (const PlacedExtent& extent : chunk.extents) visit(order, extent);
    }
  };
  lane.run(list);
  breaches.expect(lane.has_ended && bytes == list->total_bytes(), "the total is what the rounds hold");
}

void check_coverage(const Share& share, const Demand& demand, const Sizing& sizing, Breaches& breaches) {
  const auto wanted = [&](std::uint64_t block) {
    return demand.blocks.empty() ? Demand::OfBlock{} : demand.blocks[block];
  };
  const ReadList list{share, demand, sizing};
  std::vector<int> readings(share.blocks);
  run_schedule(share, demand, sizing, breaches, [&](const Order& order, const PlacedExtent& extent) {
    const Extent& whole = *(std::ranges::upper_bound(share.extents, extent.index, {}, &Extent::index) - 1);
    breaches.expect(
        extent.entry == whole.entry && extent.first_block - whole.first_block == extent.index - whole.index,
        "extents lie where the share has them");
    const Demand::OfBlock served{order.is_forwarded ? std::optional{order.reader} : std::nullopt,
                                 list.queues()[order.place.queue].receivers};
    for (std::uint64_t index = extent.index; index < extent.index + extent.blocks; ++index) {
      ++readings.at(index);
      breaches.expect(served == wanted(index), "blocks go from who has them to who needs them");
    }
  });
  for (std::uint64_t index = 0; index < share.blocks; ++index) {
    breaches.expect(readings[index] == (wanted(index).receivers == Demand::nobody ? 0 : 1),
                    "needed blocks are scheduled once");
  }
}

/// Appends blocks to the ranges of a file, joining those that touch.
void extend_ranges(std::vector<Range>& ranges, Range blocks) {
  if (ranges.empty() || ranges.back().end != blocks.begin) ranges.push_back({blocks.begin, blocks.begin});
  ranges.back().end = blocks.end;
}

}  // namespace

TEST_CASE("schedule: read lists have the same digest only if they are the same") {
  std::string dataset;
  add_plain_file(dataset, 40_MiB);
  const Share share = std::move(divide_among_lanes(dataset, 1).front());
  const Sizing sizing = size_buffers(512_MiB, 8_MiB, 4);
  Demand demand{.blocks = std::vector<Demand::OfBlock>(share.blocks)};
  const Digest cold = ReadList{share, {}, sizing}.digest();
  CHECK(ReadList{share, demand, sizing}.digest() == cold);
  CHECK(ReadList{share, {}, size_buffers(512_MiB, 4_MiB, 4)}.digest() != cold);
  demand.blocks.back().forwarder = NodeId{2};
  CHECK(ReadList{share, demand, sizing}.digest() != cold);
}

TEST_CASE("schedule: the lanes together carry every block of data once") {
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    ScheduleDice dice{std::mt19937_64{seed}};
    const std::string dataset = random_dataset(dice, 4);
    std::map<std::string, std::vector<Range>> expected;
    for_each_entry(dataset, [&](const Entry& entry) {
      if (entry.path().ends_with("-again")) return;
      entry.for_each_data_range([&](Range blocks) { expected[std::string{entry.path()}].push_back(blocks); });
    });

    std::multiset<std::pair<std::string, Range>> extents;
    for (const Share& share : divide_among_lanes(dataset, 1 + seed % 8)) {
      for (const Extent& extent : share.extents)
        extents.emplace(share.entries[extent.entry].path(), extent.in_file());
    }
    std::map<std::string, std::vector<Range>> carried;
    for (const auto& [path, blocks] : extents) extend_ranges(carried[path], blocks);
    CHECK((carried == expected));
  }
}

TEST_CASE("schedule: one large file fills all lanes evenly") {
  std::string dataset;
  add_plain_file(dataset, 10_GiB + 1);
  for (std::size_t lanes = 1; lanes <= 8; ++lanes) {
    for (const Share& share : divide_among_lanes(dataset, lanes)) {
      CHECK(share.blocks <= 10_GiB / block_bytes / lanes + 2);
    }
  }
}

TEST_CASE("schedule: every needed block is scheduled once in aligned extents that fit") {
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    ScheduleDice dice{std::mt19937_64{seed}};
    const int nodes = seed % 20 == 0 ? 4096 : static_cast<int>(dice.scale(4096));
    const Sizing sizing =
        size_buffers(least_memory_bytes + dice.scale(64_GiB), dice.scale(most_read_bytes), nodes);
    Breaches breaches;
    for (const Share& share : divide_among_lanes(random_dataset(dice, nodes), 1 + seed % 8)) {
      check_coverage(share, random_demand(dice, share, nodes), sizing, breaches);
    }
    CAPTURE(seed);
    CHECK(breaches.text == "");
  }
}

TEST_CASE("schedule: the digests of very many tiny files still fit a slot") {
  std::string dataset;
  for (int number = 0; number < 30'000; ++number) add_plain_file(dataset, 1 + number % 9);
  const auto shares = divide_among_lanes(dataset, 1);
  Breaches breaches;
  check_coverage(shares[0], {}, size_buffers(least_memory_bytes, 8_MiB, 1), breaches);
  CHECK(breaches.text == "");
}

TEST_CASE("schedule: the pool obeys the memory limit and fits MPI counts at any node count") {
  Breaches breaches;
  ScheduleDice dice{std::mt19937_64{1}};
  for (int nodes = 1; nodes <= 4096; ++nodes) {
    for (const auto& [memory, read] :
         {std::pair{512_MiB, 8_MiB},
          {least_memory_bytes, 8_MiB},
          {1024_GiB, most_read_bytes},
          {least_memory_bytes + dice.scale(64_GiB), dice.scale(most_read_bytes)}}) {
      const Sizing sizing = size_buffers(memory, read, nodes);
      const std::uint64_t pool_bytes = sizing.slots * sizing.slot_bytes;
      breaches.expect(pool_bytes <= memory, "the pool obeys the limit");
      breaches.expect(pool_bytes / sizeof(std::uint64_t) <= INT_MAX, "an int addresses every word");
      breaches.expect(sizing.slot_bytes % page_bytes == 0, "slots start on a page");
      breaches.expect(sizing.read_ahead_slots() >= 1 && sizing.read_ahead_slots() < sizing.slots,
                      "there is room for the rounds in flight and a read");
      breaches.expect(sizing.grid.nodes() == nodes, "the grid has every node");
    }
  }
  CHECK(breaches.text == "");
}

TEST_CASE("schedule: 2048 nodes read large files 4 MiB or more at a time") {
  std::string dataset;
  for (int number = 0; number < 40; ++number) add_plain_file(dataset, 1_GiB + number * 12'345'678ULL);
  const Sizing sizing = size_buffers(512_MiB, 8_MiB, 2048);
  Breaches breaches;
  for (const Share& share : divide_among_lanes(dataset, 8)) {
    std::set<NodeId> readers;
    std::set<std::uint64_t> extent_ends;
    for (const Extent& extent : share.extents) extent_ends.insert(extent.index + extent.blocks);
    std::uint64_t reads = 0;
    run_schedule(share, {}, sizing, breaches, [&](const Order& order, const PlacedExtent& extent) {
      breaches.expect(extent.bytes >= 4_MiB || extent_ends.contains(extent.index + extent.blocks),
                      "only the end of an extent is a short read");
      readers.insert(order.reader);
      ++reads;
    });
    CHECK(reads <= share.blocks * block_bytes / 4_MiB + share.extents.size());
    CHECK(readers.size() >= reads * 9 / 10);
  }
  CHECK(breaches.text == "");
}

TEST_CASE("schedule: teams are consecutive and each has a node in every column") {
  Breaches breaches;
  ScheduleDice dice{std::mt19937_64{2}};
  for (int trial = 0; trial < 1200; ++trial) {
    const int max_width = 1 + trial % Grid::default_max_width;
    const Grid grid{trial < 1024 ? 1 + trial / 32 : static_cast<int>(1 + dice.below(4096)), max_width};
    breaches.expect(grid.width() >= 1 && grid.width() <= max_width, "the width obeys its limit");
    int teams = 0;
    for (NodeId next; next.value() < grid.nodes(); ++teams) {
      const NodeGroup team = grid.team_of(next);
      breaches.expect(team.size() == grid.width() || team.size() == grid.width() + 1,
                      "a team has at most one spare");
      for (int rank = 0; rank < team.size(); ++rank, ++next) {
        const ColumnId column = grid.column_of(next);
        breaches.expect(team.nodes[rank] == next && next.value() < grid.nodes(), "teams are consecutive");
        breaches.expect(
            rank < grid.width() ? Grid::team_rank_of(column) == rank : column.value() < grid.width(),
            "nodes know their column");
      }
    }
    breaches.expect(teams == grid.teams(), "teams cover the nodes");
  }
  CHECK(breaches.text == "");
}
