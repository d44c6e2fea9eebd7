// The collectives and the discovery of the layout, on ranks that are threads.

#include <doctest/doctest.h>

#include <atomic>

#include "../support/thread_cluster.hpp"
#include "datastage/comm/problems.hpp"
#include "datastage/transport/slices.hpp"

using namespace datastage;

namespace {

std::string text_from(int sender, int receiver) {
  return (sender + receiver) % 3 == 0 ? "" : fmt::format("from {} to {}", sender, receiver);
}

void check_collectives(Comm& comm) {
  const int rank = comm.rank();
  const std::uint64_t size = comm.size();
  CHECK(comm.reduced(rank, Reduce::sum) == size * (size - 1) / 2);
  CHECK(comm.reduced(UINT64_MAX - rank, Reduce::min) == UINT64_MAX - (size - 1));
  CHECK(comm.is_same_everywhere(UINT64_MAX));
  CHECK(comm.is_same_everywhere(rank == comm.size() - 1 ? 1ULL << 63U : 0) == (size == 1));
  CHECK(comm.broadcast(fmt::format("of {}", rank)) == "of 0");

  std::vector<std::string> outgoing;
  std::vector<std::string> incoming;
  std::vector<std::string> to_root;
  for (int other = 0; other < comm.size(); ++other) {
    outgoing.push_back(text_from(rank, other));
    incoming.push_back(text_from(other, rank));
    to_root.push_back(text_from(other, 0));
  }
  CHECK((comm.all_to_all(outgoing) == incoming));
  CHECK((comm.all_gather(text_from(rank, 0)) == to_root));
  CHECK((comm.gather(text_from(rank, 0)) == (comm.is_root() ? to_root : std::vector<std::string>{})));
  CHECK(comm.scatter(comm.is_root() ? outgoing : std::vector<std::string>{}) == text_from(0, rank));
}

}  // namespace

TEST_CASE("comm: the collectives are right on every communicator, at many sizes") {
  for (const int nodes : {1, 2, 3, 5, 6, 22, 70}) {
    for (const int lanes : {1, 3}) {
      ThreadCluster{nodes, lanes}.run([](const Cluster& cluster) {
        for (Comm* comm : {&cluster.world, cluster.lane_comm.get(), cluster.node_comm.get()})
          check_collectives(*comm);
      });
    }
  }
}

TEST_CASE("comm: what is longer than a piece arrives whole, in messages of bounded size") {
  std::string text(2 * Comm::piece_bytes + 1, '\0');
  for (std::size_t at = 0; at < text.size(); at += 997) text[at] = static_cast<char>(at % 251);
  std::atomic<bool> is_bounded = true;
  ThreadCluster threads{7, 1};
  threads.fabric.tamper = [&](WorldRank /*receiver*/, std::string& message) {
    if (message.size() > Comm::piece_bytes + 64) is_bounded = false;
  };
  threads.run([&](const Cluster& cluster) {
    CHECK((cluster.world.all_gather(cluster.world.rank() == 6 ? text : "").back() == text));
    std::vector<std::uint64_t> ones(Comm::piece_bytes / 8 + 1, 1);
    cluster.world.reduce(ones, Reduce::sum);
    CHECK(std::ranges::count(ones, 7) == std::ssize(ones));
  });
  CHECK(is_bounded);
}

TEST_CASE("comm: a damaged message is noticed") {
  ThreadCluster threads{2, 1};
  threads.fabric.tamper = [](WorldRank /*receiver*/, std::string& message) {
    if (message.starts_with("names")) message[0] ^= 1;
  };
  threads.run([](const Cluster& cluster) {
    if (cluster.world.is_root()) {
      CHECK(cluster.world.broadcast("names") == "names");
    } else {
      CHECK_THROWS_WITH((void)cluster.world.broadcast(""), "a message between ranks was damaged in transit");
    }
  });
}

TEST_CASE("comm: no message passes between the lanes of different nodes, and a rank has few peers") {
  constexpr int lanes = 4;
  for (const int nodes : {2, 3, 40}) {
    for (const int run_length : {1, 2, lanes}) {
      ThreadCluster threads{nodes, lanes, run_length};
      std::vector<std::pair<NodeId, LaneId>> places(nodes * lanes);
      threads.run([&](const Cluster& cluster) {
        places[cluster.rank().index()] = {cluster.node, cluster.lane};
        check_collectives(cluster.world);
        check_collectives(*cluster.lane_comm);
      });
      for (WorldRank rank; rank.index() < places.size(); ++rank) {
        const auto [node, lane] = places[rank.index()];
        const std::set<WorldRank>& senders = threads.fabric.traffic_of(rank).senders;
        CHECK(senders.size() <= lanes + 4);
        for (const WorldRank sender : senders)
          CHECK((places[sender.index()].first == node || places[sender.index()].second == lane));
      }
    }
  }
}

TEST_CASE("comm: an irregular layout is found too, and its surplus ranks are alone") {
  const std::vector node_of_rank{0, 0, 1, 2, 1, 0, 2, 2, 2};
  const std::vector lane_of_rank{0, 1, 0, 0, 1, 2, 1, 2, 3};
  ThreadCluster{node_of_rank}.run([&](const Cluster& cluster) {
    CHECK(cluster.host() == fmt::format("n{}", node_of_rank[cluster.rank().index()]));
    CHECK(cluster.lane.value() == lane_of_rank[cluster.rank().index()]);
    CHECK(cluster.lanes == 2);
    CHECK(cluster.lane_comm->size() == (cluster.has_lane() ? 3 : 1));
    CHECK(cluster.node_comm->size() == (cluster.has_lane() ? 2 : 1));
    check_collectives(cluster.world);
  });
}

TEST_CASE("comm: the problems of all ranks are counted, and only the first few travel") {
  ThreadCluster threads{50, 2};
  threads.run([](const Cluster& cluster) {
    Problems problems{2};
    for (const char letter : {'a', 'b', 'c'})
      problems.add(fmt::format("{}{:1000}", letter, 100 - cluster.world.rank()));
    problems.combine(cluster.world);
    CHECK(problems.count() == 300);
    if (cluster.world.is_root())
      CHECK(problems.lines("") == fmt::format("a{:1000}\na{:1000}\nand 298 more", 1, 2));
  });
  CHECK(threads.fabric.traffic_of(WorldRank{0}).bytes < 30'000);
}

TEST_CASE("a broadcast down a column reaches each rank once, and all ranks forward as much") {
  for (const int size : {1, 2, 3, 64}) {
    std::vector<int> copies_sent(size);
    for (int root = 0; root < size; ++root) {
      std::vector<int> reached{root};
      for (std::size_t at = 0; at < reached.size() && std::ssize(reached) <= size; ++at) {
        for (const int child : broadcast_route(reached[at], root, size).children) {
          CHECK(broadcast_route(child, root, size).parent == reached[at]);
          reached.push_back(child);
          ++copies_sent[reached[at]];
        }
      }
      CHECK(std::set(reached.begin(), reached.end()).size() == size);
    }
    CHECK(std::ranges::count(copies_sent, size - 1) == size);
  }
}
