#pragma once

#include <optional>

#include "datastage/engine/engine.hpp"
#include "datastage/engine/pipeline.hpp"
#include "datastage/sink/room.hpp"
#include "datastage/stage/early_files.hpp"
#include "datastage/stage/member_mover.hpp"

namespace datastage {

/// Fills a node's partial tree with what the node lacks. All methods are collective over the world.
///
/// If no node has anything yet, small files start to move while the walk goes on. Then every entry needs
/// room, so the walk also shows early if the copy cannot fit.
class Mover final : public CatalogObserver {
 public:
  Mover(Engine& engine, Exchange& exchange) : engine_{engine}, job_{engine.job()}, exchange_{exchange} {}

  void hear_entries(std::string_view entries, bool are_more_coming) override;
  void forget_entries() override;
  [[nodiscard]] Exchange& exchange() override { return exchange_; }
  [[nodiscard]] UnpackedFiles* begin_unpacking(Archives& archives) override;

  /// Whether it has begun during the walk. Then the partial tree is this run's own.
  [[nodiscard]] bool has_begun() const { return partial_.has_value(); }

  /// Starts the partial tree, unless it has begun. Returns null on a node that has the original.
  PartialTree* begin(bool sync_each_file);
  /// Returns once every node has all blocks. `archives` is null unless the entries are their members.
  void finish(Store& store, Archives* archives);

 private:
  /// Returns false if there is room only once copies are evicted, which must wait until the size is known.
  [[nodiscard]] bool require_room();
  void start_pipeline();
  void add(Work work);
  /// Drives the pipeline to its end.
  void end_pipeline();
  [[nodiscard]] Demand demand_for(const Store& store) const;
  void run_pass(const Store& store, Demand demand, const std::shared_ptr<ChunkIo>& io);
  void move_from_source(Store& store);
  void move_members(Store& store);

  Engine& engine_;
  Job& job_;
  Exchange& exchange_;
  std::optional<PartialTree> partial_;
  std::optional<Pipeline> pipeline_;

  std::optional<MemberMover> members_;

  // During the walk:
  std::optional<FreeRoom> room_at_start_;
  Room needed_;  ///< By this lane's entries so far.
  std::optional<EarlyFiles> early_files_;
  bool has_walk_restarted_ = false;
  bool awaits_eviction_ = false;
};

}  // namespace datastage
