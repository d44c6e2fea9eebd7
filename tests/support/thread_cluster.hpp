#pragma once

#include <fmt/core.h>
#include <sys/prctl.h>

#include <thread>

#include "datastage/engine/engine.hpp"
#include "thread_network.hpp"
#include "thread_transport.hpp"

namespace datastage {

/// For ranks that are threads. They get no signals, and cannot end alone without ending the test.
class ThreadSupervisor final : public Supervisor {
 public:
  void note_job(Job& job) override { job_ = &job; }
  void note_pulse() override {}
  void note_recovery() override {}
  [[nodiscard]] std::optional<std::string_view> signal() const override { return std::nullopt; }
  [[nodiscard]] Seconds running_time(Seconds age) const override { return age; }
  void note_failing() override {}
  void note_outcome(const Outcome& /*outcome*/) override {}
  [[noreturn]] void end_together(const Outcome& outcome) override {
    give_up("threads are stuck after " + outcome.message);
  }
  [[noreturn]] void end_alone() override {
    give_up(job_->failure().cause().value_or(FirstFailure::Cause{}).text);
  }

 private:
  [[noreturn]] static void give_up(const std::string& why) {
    say("a rank cannot return: " + why);
    std::abort();
  }

  Job* job_ = nullptr;
};

/// Ranks that are threads of this process, on nodes named n0, n1 and so on. They run the real control plane.
class ThreadCluster {
 public:
  /// The launcher deals runs of `run_length` ranks to the nodes in turn. By default, that is a node's worth.
  ThreadCluster(int nodes, int ranks_per_node, std::optional<int> run_length = std::nullopt)
      : ThreadCluster{deal_ranks(nodes, ranks_per_node, run_length.value_or(ranks_per_node))} {}

  explicit ThreadCluster(std::vector<int> node_of_rank)
      : fabric{static_cast<int>(node_of_rank.size())}, node_of_rank_{std::move(node_of_rank)} {}

  /// Runs `body` on every rank, and waits for all. Each thread is named after its node, as are those it
  /// starts.
  void run(const std::function<void(const Cluster&)>& body) {
    std::map<int, int> ranks_on_node;
    for (const int node : node_of_rank_) ++ranks_on_node[node];
    std::vector<std::thread> threads;
    for (WorldRank rank; rank.index() < node_of_rank_.size(); ++rank) {
      threads.emplace_back([&, rank] {
        const int node = node_of_rank_[rank.index()];
        const std::string host = fmt::format("n{}", node);
        prctl(PR_SET_NAME, host.c_str());
        ThreadNetwork network{fabric, rank};
        body(Cluster{network,
                     discover_layout(network, {.host = host, .ranks_on_node = ranks_on_node.at(node)})});
      });
    }
    for (std::thread& thread : threads) thread.join();
  }

  /// Runs `act` on an engine on every rank, and returns the ranks' outcomes. `prepare` fills in each rank's
  /// options, and may replace its source.
  std::vector<Outcome> run_engine(const std::function<void(const Cluster&, Options&, Platform&)>& prepare,
                                  const std::function<void(Engine&)>& act) {
    std::vector<Outcome> outcomes(node_of_rank_.size());
    run([&](const Cluster& cluster) {
      Options options{.job = {.threads = 2, .quiet = true}};
      Platform platform;
      platform.connect_peers = [&](const Peers& peers, const Grid& /*grid*/) {
        return std::make_unique<ThreadTransport>(board, peers);
      };
      platform.make_relay = [&](const Peers& peers) { return std::make_unique<ThreadRelay>(board, peers); };
      prepare(cluster, options, platform);
      ThreadSupervisor supervisor;
      const Binding binding;
      Engine engine{cluster, supervisor, options, binding, platform};
      const auto action = [&] {
        act(engine);
        return Exit::ok;
      };
      engine.run(action, [&](const Outcome& outcome) {
        outcomes[cluster.rank().index()] = outcome;
        if (conclude) conclude(engine);
      });
    });
    return outcomes;
  }

  ThreadFabric fabric;
  ChunkBoard board;
  /// Runs on every rank once the outcome is known. It must free any thread that the test has made hang.
  std::function<void(Engine&)> conclude;

 private:
  static std::vector<int> deal_ranks(int nodes, int ranks_per_node, int run_length) {
    std::vector<int> node_of_rank;
    for (int rank = 0; rank < nodes * ranks_per_node; ++rank)
      node_of_rank.push_back(rank / run_length % nodes);
    return node_of_rank;
  }

  std::vector<int> node_of_rank_;
};

}  // namespace datastage
