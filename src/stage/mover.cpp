#include "datastage/stage/mover.hpp"

#include "datastage/engine/nic_timing.hpp"
#include "datastage/schedule/lanes.hpp"
#include "datastage/stage/demand.hpp"
#include "datastage/stage/file_io.hpp"
#include "datastage/stage/remove_together.hpp"

namespace datastage {
namespace {

/// A walk that finds fewer files in a round is about to end, or is too slow to keep a pipeline busy.
constexpr std::size_t least_early_files = 128;

/// Makes the entries for which `is_due` holds in the partial tree, unless their only write will.
void create_entries(const Store& store, const PartialTree& partial,
                    const std::function<bool(std::uint32_t)>& is_due) {
  const Manifest& entries = store.entries();
  const auto create = [&](std::uint32_t index, TreeCursor& /*published*/) {
    const bool is_missing =
        store.states.is_rebuilt(index) && !store.states.is_resumed(index) && is_due(index);
    const bool is_first_name = entries.first_name(index) == index;
    if (is_missing && is_first_name && !PartialTree::is_written_whole(entries[index]))
      partial.create(entries[index]);
  };
  store.for_each_owned(create, 1024);
}

/// For the node that has the original, which writes nothing.
class OriginalIo final : public SourceIo {
 public:
  using SourceIo::SourceIo;
  void write(const Chunk& /*chunk*/, Extents /*extents*/, std::span<std::byte> /*slot*/,
             NodeId /*reader*/) override {}
};

Spread spread_of(const Options& options) {
  if (options.from) return Spread::from_one;
  return options.split ? Spread::split : Spread::to_all;
}

Demand only_forwarded(Demand demand, const Share& share) {
  demand.blocks.resize(share.blocks);
  for (Demand::OfBlock& block : demand.blocks) {
    if (!block.forwarder) block.receivers = Demand::nobody;
  }
  return demand;
}

void leave_out(Demand& demand, const Share& share, const std::vector<bool>& is_left_out) {
  for (const Extent& extent : share.extents) {
    if (!is_left_out[extent.entry]) continue;
    demand.blocks.resize(share.blocks);
    for (std::uint32_t nth = 0; nth < extent.blocks; ++nth)
      demand.blocks[extent.index + nth].receivers = Demand::nobody;
  }
}

}  // namespace

void Mover::hear_entries(std::string_view entries, bool are_more_coming) {
  if (has_walk_restarted_ || awaits_eviction_) return;
  const Cluster& cluster = job_.cluster();
  std::string files;
  std::uint64_t file_count = 0;
  std::uint64_t bytes = 0;
  for_each_entry(entries, [&](const Entry& entry) {
    if (entry.link_group == 0) needed_.add(entry);
    if (!EarlyFiles::qualifies(entry, exchange_.sizing)) return;
    files += entry.bytes();
    ++file_count;
    bytes += entry.size;
  });
  if (!are_more_coming && !has_begun()) return;
  if (!room_at_start_ && !cluster.world.any(entries.size() > least_early_files * sizeof(Entry))) return;
  awaits_eviction_ = !require_room();
  if (awaits_eviction_) return;
  if (!has_begun()) {
    if (!cluster.world.any(file_count >= least_early_files)) return;
    begin(false);
    early_files_.emplace();
    start_pipeline();
    job_.set_background(&*pipeline_);
  }

  // The walk is mostly far quicker than moving. What cannot move soon anyway waits for its end.
  if (!cluster.lane_comm->all(file_count > 0 && pipeline_->undealt_bytes() <= 2 * bytes)) return;
  auto share = std::make_unique<Share>(make_share(Manifest{{std::move(files)}}, {LaneOffer{}}, 0));
  for (std::uint32_t index = 0; index < share->entries.size(); ++index)
    early_files_->take(share->entries[index]);
  auto list = std::make_shared<ReadList>(*share, Demand{}, exchange_.sizing, true);
  add({std::move(list), std::make_shared<EarlyIo>(job_, engine_.source_reader(), std::move(share),
                                                  engine_.workspace().target(), engine_.stats().counts,
                                                  *partial_, *early_files_)});
}

bool Mover::require_room() {
  const Workspace& workspace = engine_.workspace();
  if (!room_at_start_) {
    room_at_start_.emplace();
    job_.step_on_leaders([&] { room_at_start_ = free_room(workspace.state()); });
  }
  Room needed = needed_;
  job_.cluster().node_comm->add_up({&needed.bytes, &needed.inodes});
  const std::uint64_t buffer_bytes = std::min(needed.bytes, exchange_.pool_bytes() * job_.cluster().lanes);
  if (engine_.cache().evicts()) {
    bool fits = true;
    job_.step_on_leaders([&] { fits = engine_.cache().try_claim({needed, buffer_bytes}); });
    return job_.cluster().world.all(fits);
  }
  const bool lacks_room = job_.cluster().is_leader() && room_at_start_->lack(needed, buffer_bytes);
  if (!job_.cluster().world.any(lacks_room)) return true;
  job_.step_on_leaders([&] { room_at_start_->require(workspace.target().shown, needed, buffer_bytes); });
  return true;
}

// A tree that changes is left alone until its walk has ended.
void Mover::forget_entries() {
  has_walk_restarted_ = true;
  if (!pipeline_) return;
  end_pipeline();
  early_files_.reset();
  remove_together(job_, partial_->directory(), state_name::tree);
}

PartialTree* Mover::begin(bool sync_each_file) {
  if (has_begun()) return &*partial_;
  const Workspace& workspace = engine_.workspace();
  const bool is_original = workspace.target().is_original;
  job_.step_on_leaders([&] {
    if (!is_original) workspace.begin();
  });
  job_.step([&] {
    if (!is_original) partial_.emplace(workspace, job_.cluster().lane.index(), sync_each_file);
  });
  return partial_ ? &*partial_ : nullptr;
}

void Mover::start_pipeline() {
  if (exchange_.pool.empty()) exchange_.allocate();
  pipeline_.emplace(job_, exchange_, engine_.pipeline_settings(exchange_), engine_.stats().pipeline);
}

void Mover::add(Work work) {
  ensure(exchange_.comm->is_same_everywhere(work.list->digest()), "all nodes have the same list of reads");
  pipeline_->add(std::move(work));
}

void Mover::end_pipeline() {
  job_.set_background(nullptr);
  pipeline_->close();
  job_.drive(*pipeline_);
  if (const auto trouble = pipeline_->trouble()) engine_.note_source_trouble(*trouble);
  pipeline_.reset();
}

Demand Mover::demand_for(const Store& store) const {
  return find_demand(*job_.cluster().lane_comm, store.share(), store.blocks, spread_of(engine_.options()));
}

void Mover::run_pass(const Store& store, Demand demand, const std::shared_ptr<ChunkIo>& io) {
  // A member that cannot be forwarded has no source to fall back on. It is left for the next pass.
  const bool is_optional = members_.has_value();
  std::shared_ptr<ReadList> list;
  job_.step([&] {
    list = std::make_shared<ReadList>(store.share(), std::move(demand), exchange_.sizing, is_optional);
  });
  if (!pipeline_) start_pipeline();
  add({std::move(list), io});
  end_pipeline();
}

void Mover::move_from_source(Store& store) {
  const Cluster& cluster = job_.cluster();
  SourceReader& source = engine_.source_reader();
  ByteCounts& counts = engine_.stats().counts;
  const auto files = partial_ ? std::make_shared<FileIo>(job_, source, store, *partial_, counts) : nullptr;
  std::shared_ptr<ChunkIo> io = files;
  if (!io) io = std::make_shared<OriginalIo>(job_, source, store.share(), store.workspace().target(), counts);
  std::vector<bool> is_early(store.entries().size());
  job_.step([&] {
    if (early_files_) is_early = early_files_->find_among(store.entries());
    if (partial_) create_entries(store, *partial_, [&](std::uint32_t index) { return !is_early[index]; });
  });

  // An early file that could not be read takes another pass, as does a copy that proves bad on being read.
  do {
    Demand demand = demand_for(store);
    leave_out(demand, store.share(), is_early);
    run_pass(store, std::move(demand), io);
    store.states.reconcile(*cluster.node_comm);
    job_.step([&] {
      if (early_files_) {
        early_files_->hand_over(store);
        create_entries(store, *partial_,
                       [&](std::uint32_t index) { return is_early[index] && !store.found[index].is_made; });
      }
      if (files) files->fill_from_old_copies();
      source.check_lagging_times(job_.threads());
    });
    early_files_.reset();
    is_early.assign(is_early.size(), false);
  } while (cluster.world.any(store.blocks.count_lacking() > 0));
}

// Under --split, which members a node is to hold depends on all the others.
UnpackedFiles* Mover::begin_unpacking(Archives& archives) {
  if (engine_.options().split) return nullptr;
  return &members_.emplace(engine_, exchange_, archives, *begin(false)).unpack_everything();
}

void Mover::move_members(Store& store) {
  const Cluster& cluster = job_.cluster();
  const auto files =
      std::make_shared<FileIo>(job_, engine_.source_reader(), store, *partial_, engine_.stats().counts);
  members_->hand_over(store);

  bool are_entries_created = false;
  do {
    Demand demand = demand_for(store);
    if (members_->unpack_unforwardable(store, demand)) demand = demand_for(store);
    if (!std::exchange(are_entries_created, true)) {
      job_.step([&] {
        create_entries(store, *partial_, [&](std::uint32_t index) { return !members_->has_made(index); });
      });
      members_->note_entries_created();
    }
    if (cluster.world.any(store.blocks.count_lacking() > 0))
      run_pass(store, only_forwarded(std::move(demand), store.share()), files);
    store.states.reconcile(*cluster.node_comm);
    job_.step([&] { files->fill_from_old_copies(); });
  } while (cluster.world.any(store.blocks.count_lacking() > 0));
}

void Mover::finish(Store& store, Archives* archives) {
  if (archives == nullptr) {
    move_from_source(store);
  } else {
    if (!members_) members_.emplace(engine_, exchange_, *archives, *partial_);
    move_members(store);
  }
  time_nics(engine_, exchange_);

  const auto has_arrived = [&](std::uint64_t block) { return store.blocks.has_arrived(block); };
  engine_.stats().moved_bytes = store.blocks.bytes_on_any_node(job_.cluster(), has_arrived);
}

}  // namespace datastage
