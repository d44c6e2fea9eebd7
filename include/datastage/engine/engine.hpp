#pragma once

#include <functional>

#include "datastage/catalog/catalog.hpp"
#include "datastage/engine/exchange.hpp"
#include "datastage/engine/options.hpp"
#include "datastage/engine/run_stats.hpp"
#include "datastage/sink/workspace.hpp"
#include "datastage/source/connect.hpp"
#include "datastage/topology/bind_self.hpp"
#include "datastage/transport/mpi.hpp"

namespace datastage {

/// The ways to the source and between nodes. Tests and benchmarks have their own, which stay in one process.
struct Platform {
  OpenSource open_source = datastage::open_source;
  /// Collective over two or more peers.
  std::function<std::unique_ptr<Transport>(const Peers&, const Grid&)> connect_peers;
};

/// What a command asks of this rank: the source, its place on this node, and this lane's entries.
struct Workload {
  Dataset dataset;
  Workspace workspace;
  Catalog catalog;
};

/// What stage, verify and the traffic checks stand on.
class Engine {
 public:
  /// The arguments must outlive the engine.
  Engine(Job& job, const Options& options, const Binding& binding, Platform platform)
      : job_{job}, options_{options}, binding_{binding}, platform_{std::move(platform)} {}

  [[nodiscard]] Job& job() const { return job_; }
  [[nodiscard]] const Options& options() const { return options_; }
  [[nodiscard]] const Binding& binding() const { return binding_; }
  [[nodiscard]] RunStats& stats() { return stats_; }

  /// Collective over the world. This rank's lane, with the backend that the options ask for.
  [[nodiscard]] Exchange connect_lane();
  /// Collective over the peers. It never uses a GPU.
  [[nodiscard]] Exchange connect(const Peers& peers) const;

  enum class Access : std::uint8_t { read_only, exclusive };
  /// Collective over the world. Finds the source and the destination, opens that, and walks the source. Then
  /// calls `act`, under Job::guard().
  void with_workload(Access access, const std::function<void(Workload&)>& act);

 private:
  Job& job_;
  const Options& options_;
  const Binding& binding_;
  Platform platform_;
  RunStats stats_;
};

}  // namespace datastage
