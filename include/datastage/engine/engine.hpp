#pragma once

#include <deque>
#include <functional>

#include "datastage/cache/cache.hpp"
#include "datastage/catalog/catalog.hpp"
#include "datastage/engine/exchange.hpp"
#include "datastage/engine/options.hpp"
#include "datastage/engine/pipeline.hpp"
#include "datastage/engine/roster.hpp"
#include "datastage/engine/run_stats.hpp"
#include "datastage/engine/source_reader.hpp"
#include "datastage/sink/workspace.hpp"
#include "datastage/source/connect.hpp"
#include "datastage/topology/bind_self.hpp"
#include "datastage/transport/mpi.hpp"
#include "datastage/unpack/unpacked_files.hpp"

namespace datastage {

/// The ways to the source and between nodes. Tests and benchmarks have their own, which stay in one process.
struct Platform {
  OpenSource open_source = datastage::open_source;
  std::function<std::map<NodeId, std::string>(Job&, const SourceOptions&)> find_nodes_without_source;
  /// Collective over two or more peers.
  std::function<std::unique_ptr<Transport>(const Peers&, const Grid&)> connect_peers;
  std::function<std::unique_ptr<Relay>(const Peers&)> make_relay;
};

/// What a command asks of this rank: the source, its place on this node, and this lane's entries.
struct Workload {
  Dataset& dataset;
  Workspace& workspace;
  const Catalog& catalog;
  Archives* archives = nullptr;  ///< Under --unpack.
};

/// Begins to stage entries before the catalog is complete. Its methods are collective over the world.
class CatalogObserver : public WalkObserver {
 public:
  /// That of this rank's lane.
  [[nodiscard]] virtual Exchange& exchange() = 0;

  /// The archives are about to be read. Returns where their files are to go, or null.
  [[nodiscard]] virtual UnpackedFiles* begin_unpacking(Archives& archives) = 0;
};

/// What stage, verify and the traffic checks stand on.
///
/// An action that fails for a reason that is confined to some nodes is attempted again, on the nodes that are
/// left. Each attempt is a Job of its own. The engine owns what attempts share, and what a read that hangs
/// may still use.
class Engine {
 public:
  /// The arguments must outlive the engine.
  Engine(const Cluster& everyone, Supervisor& supervisor, const Options& options, const Binding& binding,
         Platform platform);

  /// Collective over the world. Runs `action` on the nodes that take part, and then calls `conclude` with the
  /// same outcome on every rank. If threads of a failed attempt are stuck, that happens before the attempt is
  /// unwound, and this returns only once they have come free.
  void run(const std::function<Exit()>& action, const std::function<void(const Outcome&)>& conclude);

  /// That of the current attempt. Outside of run(), it has all nodes.
  [[nodiscard]] Job& job() const { return *job_.load(); }
  [[nodiscard]] const Cluster& everyone() const { return everyone_; }
  [[nodiscard]] const Options& options() const { return options_; }
  [[nodiscard]] const Binding& binding() const { return binding_; }
  [[nodiscard]] RunStats& stats() { return stats_; }
  [[nodiscard]] const Roster& roster() const { return roster_; }

  /// Under --split, the place of one of everyone's nodes among those that take part.
  [[nodiscard]] Seat seat_of_node(NodeId node) const;

  /// Collective over the world. This rank's lane, with the backend that the options ask for.
  [[nodiscard]] Exchange& connect_lane();
  /// Collective over the peers. Without a `transport`, it uses MPI.
  [[nodiscard]] Exchange& connect(const Peers& peers, std::unique_ptr<Transport> transport = nullptr);

  [[nodiscard]] Pipeline::Settings pipeline_settings(const Exchange& exchange) const;

  enum class Access : std::uint8_t { read_only, exclusive };
  /// Collective over the world. Finds the source and the destination, opens that, and walks the source, as
  /// far as no earlier attempt has. Then calls `act`, under Job::guard().
  void with_workload(Access access, const std::function<void(Workload&)>& act,
                     CatalogObserver* observer = nullptr);
  // From the start of the walk on:
  [[nodiscard]] const Dataset& dataset() const { return *dataset_; }
  [[nodiscard]] Workspace& workspace() { return *workspace_; }
  [[nodiscard]] Cache& cache() { return caches_.back(); }
  [[nodiscard]] SourceReader& source_reader() { return *source_reader_; }

  /// Collective over the world. After the last attempt, ends the connection to the source, which DAOS's
  /// servers would otherwise keep. A rank on which a read still hangs leaves it.
  void close_source();

  /// Other nodes have had to read for this one. It is named in a warning at the end.
  void note_source_trouble(std::string why) { source_trouble_ = std::move(why); }
  /// This node ends without a right copy, though the job goes on.
  void note_bad_copy() { has_bad_copy_ = true; }

 private:
  void start_job();
  void confine_job();
  [[nodiscard]] Exit attempt(const std::function<Exit()>& action);
  [[nodiscard]] bool decide_on_recovery(const Outcome& outcome);
  void gather_node_notes();
  [[nodiscard]] Outcome final_outcome(Outcome outcome) const;
  void find_readers();
  void open_destination(Access access);
  void list_entries(CatalogObserver* observer);
  void choose_own_entries(Share& share);

  const Cluster& everyone_;
  Supervisor& supervisor_;
  const Options& options_;
  const Binding& binding_;
  Platform platform_;
  RunStats stats_;
  Roster roster_;
  std::optional<std::string> source_trouble_;
  bool has_bad_copy_ = false;
  bool has_probed_ = false;
  bool is_recovering_ = false;
  bool has_concluded_ = false;

  std::optional<Dataset> dataset_;
  std::optional<SourceReader> source_reader_;
  std::optional<Workspace> workspace_;
  bool is_workspace_open_ = false;
  std::optional<Archives> archives_;
  std::optional<Catalog> catalog_;
  std::deque<Cache> caches_;
  std::deque<Cluster> clusters_;
  std::deque<Exchange> exchanges_;
  std::atomic<Job*> job_ = nullptr;
  std::deque<Job> jobs_;  ///< Last, so that their threads end before anything that those use.
};

}  // namespace datastage
