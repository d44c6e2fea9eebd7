// The scheduler of a lane, against simulated nodes with seeded random rates and failures.

#include <doctest/doctest.h>

#include <random>

#include "../support/simulated_lane.hpp"
#include "datastage/schedule/lanes.hpp"
#include "datastage/schedule/slow_nodes.hpp"
#include "datastage/transport/relay.hpp"

using namespace datastage;

namespace {

using SimulatedNodes = std::vector<SimulatedLane::Node>;

/// A lane that moves one file, and counts how often each block is sent.
struct OneFileLane {
  OneFileLane(std::uint64_t bytes, const SimulatedNodes& nodes)
      : sizing{size_buffers(512_MiB, 8_MiB, static_cast<int>(nodes.size()))},
        lane{sizing, nodes, static_cast<int>(nodes.size())} {
    std::string blob;
    Entry{.size = bytes}.append_to(blob, "/file");
    share = make_share(Manifest{{blob}}, {LaneOffer{}}, 0);
    sendings.resize(share.blocks);
  }

  void run(Demand demand = {}) {
    const auto list = std::make_shared<ReadList>(share, std::move(demand), sizing);
    lane.on_batch = [&](const Batch& batch) {
      for (const Shipment& shipment : batch.shipments) {
        ChunkPlace place = shipment.order.place;
        for (const PlacedExtent& extent : list->cut(place).extents) {
          for (std::uint32_t nth = 0; nth < extent.blocks; ++nth) ++sendings[extent.index + nth];
        }
      }
    };
    lane.run(list);
  }

  [[nodiscard]] bool has_sent_each_block_once() const {
    return lane.has_ended && std::ranges::count(sendings, 1) == std::ssize(sendings);
  }

  Sizing sizing;
  SimulatedLane lane;
  Share share;
  std::vector<int> sendings;
};

/// The notices of SlowNodes for five nodes that can each read 20 MB/s, while they move 1 GB at `rate`.
std::vector<Notice> verdict_on(const std::function<void(NodeId, NodeRates&)>& describe, double rate,
                               int spares) {
  Readers readers{5, 5};
  for (NodeId node; node.value() < readers.size(); ++node) {
    readers[node].rates = {.source = 20e6, .disk = 500e6, .link = 100e6};
    describe(node, readers[node].rates);
  }
  SlowNodes slow_nodes{spares};
  std::vector<Notice> notices;
  for (int tenths = 1; tenths < 50; ++tenths) {
    const double seconds = tenths / 10.0;
    slow_nodes.check(readers, {Seconds{seconds}, static_cast<std::uint64_t>(rate * seconds), 1'000'000'000},
                     notices);
  }
  std::erase_if(notices, [](const Notice& notice) { return notice.kind == Notice::Kind::probe_links; });
  return notices;
}

}  // namespace

TEST_CASE("scheduler: slow, failing and hung readers cost only their own rates") {
  for (std::uint64_t seed = 0; seed < 24; ++seed) {
    CAPTURE(seed);
    std::mt19937_64 dice{seed};
    const auto uniform = [&](double least, double most) {
      return std::uniform_real_distribution{least, most}(dice);
    };
    SimulatedNodes nodes(seed < 3 ? 2048 : 3 + dice() % 80);
    double sound_rate = 0;
    for (SimulatedLane::Node& node : nodes) {
      node.rate = uniform(8e6, 12e6);
      const std::uint64_t fate = &node < &nodes[2] ? 3 : dice() % 25;
      if (fate == 0) node.rate /= uniform(3, 100);
      if (fate == 1) node.fails_from = uniform(-2, 6);
      if (fate == 2) node.hangs_from = uniform(-2, 6);
      if (fate > 2) sound_rate += node.rate;
    }
    constexpr double ideal_seconds = 10;
    const auto bytes = static_cast<std::uint64_t>(sound_rate * ideal_seconds);
    OneFileLane moved{bytes, nodes};
    moved.run();
    CHECK(moved.has_sent_each_block_once());
    CHECK(moved.lane.source_bytes <= bytes + bytes / 20);
    CHECK(moved.lane.seconds < ideal_seconds + 4);
  }
}

TEST_CASE("scheduler: the source is at fault only if other nodes fail at the same chunk") {
  for (const int count : {1, 2, 5, 2048}) {
    CAPTURE(count);
    OneFileLane moved{count * 64_MiB, SimulatedNodes(count)};
    std::optional<ChunkPlace> bad;
    int tries = 0;
    moved.lane.is_unreadable = [&](const Order& order) {
      if (!bad && moved.lane.seconds > 0.5) bad = order.place;
      const bool is_bad =
          bad && bad->position == order.place.position && bad->blocks_taken == order.place.blocks_taken;
      tries += is_bad ? 1 : 0;
      return is_bad;
    };
    moved.run();
    CHECK(moved.lane.has_given_up);
    CHECK(tries == std::min(count, 4));
  }
}

TEST_CASE("scheduler: one sound reader among a few broken ones is enough") {
  for (const int count : {2, 3, 4}) {
    CAPTURE(count);
    SimulatedNodes nodes(count, {.fails_from = 0});
    nodes.back() = {};
    OneFileLane moved{300_MiB, nodes};
    moved.run();
    CHECK(moved.has_sent_each_block_once());
  }
}

TEST_CASE("scheduler: it gives up soon if no node can read") {
  OneFileLane moved{10_GiB, SimulatedNodes(256, {.fails_from = 0})};
  moved.run();
  CHECK(moved.lane.has_given_up);
  CHECK(moved.lane.seconds < 5);
}

TEST_CASE("scheduler: what a warm node fails to forward comes from the source") {
  SimulatedNodes nodes(3);
  nodes[1].has_damaged_copy = true;
  OneFileLane moved{64_MiB, nodes};
  Demand demand{.groups = {{}, {{NodeId{2}}}}};
  for (std::uint64_t block = 0; block < moved.share.blocks; ++block) {
    demand.blocks.push_back({.forwarder = NodeId{block < moved.share.blocks / 4 ? 1 : 0}, .receivers = 1});
  }
  moved.run(demand);
  CHECK(moved.has_sent_each_block_once());
  CHECK(moved.lane.source_bytes == 16_MiB);
}

TEST_CASE("scheduler: a node is dropped only if it would more than double the run") {
  const auto slow_link = [](NodeId node, NodeRates& rates) {
    if (node == NodeId{2} || node == NodeId{3}) rates.link = 8e6;  // Into node 3, and out of it.
  };
  const std::vector<Notice> notices = verdict_on(slow_link, 10e6, 1);
  REQUIRE(notices.size() == 1);
  CHECK((notices[0].kind == Notice::Kind::drop_for_nic && notices[0].node == NodeId{3}));
  CHECK(verdict_on(slow_link, 10e6, 0).empty());

  const auto disks_at = [](double rate, int count) {
    return [=](NodeId node, NodeRates& rates) { rates.disk = node.value() < count ? rate : rates.disk; };
  };
  CHECK(verdict_on(disks_at(10e6, 1), 10e6, 3).size() == 1);
  CHECK(verdict_on(disks_at(10e6, 2), 10e6, 3).size() == 2);
  CHECK(verdict_on(disks_at(10e6, 2), 10e6, 1).empty());
  CHECK(verdict_on(disks_at(60e6, 1), 60e6, 3).empty());
  CHECK(verdict_on(disks_at(10e6, 5), 10e6, 3).empty());
}

TEST_CASE("scheduler: a relayed chunk leaves its reader once, and reaches each receiver once") {
  for (int count = 1; count < 40; ++count) {
    NodeGroup receivers;
    for (int number = 0; number < count; ++number) receivers.nodes.emplace_back(2 * number + 1);
    for (const auto& [reader, turn] : {std::pair{NodeId{0}, 0}, {NodeId{0}, 1}, {NodeId{1}, 1}}) {
      std::vector<NodeId> reached{reader};
      for (std::size_t next = 0; next < reached.size(); ++next) {
        const Route route = route_to(receivers, reader, reached[next], turn).value_or(Route{});
        CHECK(route.to.size() <= (next == 0 ? 1 : 2));
        for (const NodeId node : route.to) {
          CHECK(route_to(receivers, reader, node, turn).value_or(Route{}).from == reached[next]);
          reached.push_back(node);
        }
      }
      if (!receivers.contains(reader)) std::erase(reached, reader);
      std::ranges::sort(reached);
      CHECK(reached == receivers.nodes);
    }
    CHECK(!route_to(receivers, NodeId{0}, NodeId{2}, 0));
  }
}
