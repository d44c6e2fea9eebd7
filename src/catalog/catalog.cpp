#include "datastage/catalog/catalog.hpp"

#include <fmt/core.h>
#include <malloc.h>
#include <unistd.h>

#include "datastage/catalog/consistency.hpp"
#include "datastage/schedule/lanes.hpp"
#include "datastage/sink/workspace.hpp"
#include "datastage/sys/pack.hpp"
#include "datastage/walk/open_dataset.hpp"
#include "datastage/walk/walk.hpp"

namespace datastage {
namespace {

/// How many bytes of hard-linked entries a lane passes to the others at a time.
constexpr std::size_t regrouped_bytes_per_turn = 512_KiB;

Walkers walkers_of(Job& job) {
  return {job.cluster(), job.threads(), [&job](const auto& work) { job.step(work); }};
}

/// What the walk must know of the destinations. Entries are the same on all nodes, so they must suit the most
/// open one.
struct DestinationFacts {
  Audience reach{Audience::Scope::nobody};
  bool root_is_foreign = false;
  bool is_blank = true;

  void add(const DestinationFacts& other) {
    reach = either(reach, other.reach);
    root_is_foreign |= other.root_is_foreign;
    is_blank &= other.is_blank;
  }
};

DestinationFacts facts_of(const Target& target) {
  const auto root = own_status(target.path);
  const auto state_has = [&](const char* name) { return own_status(joined(target.state, name)).has_value(); };
  return {.reach = reach_of(target),
          .root_is_foreign = root && root->kind == Kind::directory && root->owner != geteuid(),
          .is_blank = !root && !state_has(state_name::partial) && !state_has(state_name::salvage)};
}

/// Collective over the world.
DestinationFacts facts_of_all_nodes(Job& job, const Target& target) {
  DestinationFacts facts;
  job.step_on_leaders([&] {
    if (!target.is_original) facts = facts_of(target);
  });
  const auto add = [](std::string& collected, std::string_view further) {
    DestinationFacts sum;
    DestinationFacts other;
    Unpacker{collected}(sum);
    Unpacker{further}(other);
    sum.add(other);
    collected = packed(sum);
  };
  Comm& world = job.cluster().world;
  Unpacker{world.broadcast(world.merge(packed(facts), add))}(facts);
  return facts;
}

/// Collective over the world.
WalkRules walk_rules(Job& job, const Options& options, const Dataset& dataset, const Target& target) {
  const Cluster& cluster = job.cluster();
  const DestinationFacts destinations = facts_of_all_nodes(job, target);
  WalkRules rules{.links = options.source.links,
                  .mode = options.mode,
                  .trust_holes = options.action != Action::verify,
                  .reads_everything = options.action == Action::stage && destinations.is_blank,
                  .reach = destinations.reach,
                  .root_is_foreign = destinations.root_is_foreign};
  // A small file is read by its finder, so only those walkers count as finders that every node has.
  if (walkers_of(job).fill_own_lane()) rules.finder = static_cast<std::int16_t>(cluster.node.value());
  if (cluster.nodes() > 1) rules.host = escaped(cluster.host());
  if (dataset.is_mounted_here() && !target.is_original) rules.copy = target.path;
  return rules;
}

/// Collective over the world. Returns the entries of this rank's lane. If operands overlap, the entries at
/// one path are in one lane, but the names of a hard-linked file may not be.
std::deque<std::string> walk_source(Job& job, const Options& options, const Dataset& dataset,
                                    const Target& target, WalkObserver* observer) {
  require_same_mounts(job, dataset);
  const WalkRules rules = walk_rules(job, options, dataset, target);
  const bool all_get_all = !options.from && !options.split;
  if (!rules.reads_everything || !all_get_all || dataset.operands.overlap()) observer = nullptr;
  Inspector inspector{dataset, rules};
  const std::size_t lanes = job.cluster().lanes;
  const LaneOf lane_of = [&](const Entry& entry) {
    return dataset.operands.overlap() ? lane_of_path(entry.path(), lanes) : owning_lane(entry, lanes);
  };
  std::deque<std::string> entries = walk(walkers_of(job), inspector, lane_of, {}, observer);

  if (inspector.warnings.count() > 0) job.inform(inspector.warnings.lines("datastage: warning: "));
  if (inspector.errors.count() > 0) job.refuse(unreadable(inspector.errors));
  if (inspector.narrowed.count() > 0 && options.action != Action::verify) {
    job.inform(narrower_warning(inspector.narrowed));
  }
  return entries;
}

/// Collective over the world. All nodes have the same entries, so the first counts for all.
void count_files(const Cluster& cluster, const Manifest& owned, Catalog& catalog) {
  for (std::uint32_t index = 0; index < owned.size() && cluster.is_on_first_node(); ++index) {
    if (owned[index].kind == Kind::file) ++catalog.files;
    if (owned.has_content(index)) catalog.bytes += owned[index].data_bytes();
  }
  cluster.world.add_up({&catalog.files, &catalog.bytes});
}

/// Collective over the node.
std::vector<LaneOffer> exchange_offers(Comm& node_comm, const LaneOffer& mine) {
  std::vector<LaneOffer> offers;
  for (const std::string& part : node_comm.all_gather(packed(mine.small_bytes, mine.large_entries))) {
    LaneOffer& offer = offers.emplace_back();
    Unpacker{part}(offer.small_bytes, offer.large_entries);
  }
  return offers;
}

}  // namespace

Dataset find_dataset(Job& job, const Options& options, const OpenSource& open) {
  Dataset dataset = open_dataset(walkers_of(job), options.source, open, Placement::by_name);
  require_same_operands(job, options, dataset);
  if (options.from) dataset.is_on_other_node = !sees_same_source(job, dataset);
  return dataset;
}

void regroup_hard_links(Job& job, Manifest& entries) {
  Comm& node_comm = *job.cluster().node_comm;
  const std::size_t lanes = node_comm.size();
  const auto is_misplaced = [&](const Entry& entry) {
    return std::cmp_not_equal(owning_lane(entry, lanes), node_comm.rank());
  };
  std::deque<std::string> arrived;
  for (std::uint32_t next = 0; node_comm.any(next < entries.size());) {
    std::vector<std::string> by_lane(lanes);
    for (std::size_t bytes = 0; next < entries.size() && bytes < regrouped_bytes_per_turn; ++next) {
      const Entry& entry = entries[next];
      if (!is_misplaced(entry)) continue;
      by_lane[owning_lane(entry, lanes)] += entry.bytes();
      bytes += entry.bytes().size();
    }
    arrived.push_back(concatenated(node_comm.all_to_all(std::move(by_lane))));
  }
  job.step([&] { entries.replace(is_misplaced, std::move(arrived)); });
}

Audience reach_on_any_node(Job& job, const Target& target) { return facts_of_all_nodes(job, target).reach; }

Catalog catalog_of(const Cluster& cluster, Manifest owned) {
  Catalog catalog;
  count_files(cluster, owned, catalog);
  auto offers = exchange_offers(*cluster.node_comm, make_offer(owned, catalog.bytes, cluster.lanes));
  catalog.share = make_share(std::move(owned), std::move(offers), cluster.node_comm->rank());
  return catalog;
}

Catalog make_catalog(Job& job, const Options& options, const Dataset& dataset, const Target& target,
                     WalkObserver* observer) {
  std::deque<std::string> blobs = walk_source(job, options, dataset, target, observer);

  Manifest owned;
  job.step([&] {
    malloc_trim(0);  // What the walk has freed still lies in the arenas of its threads.
    owned = Manifest{std::move(blobs)};
  });
  if (dataset.operands.overlap()) regroup_hard_links(job, owned);
  return catalog_of(job.cluster(), std::move(owned));
}

std::string narrower_warning(const Problems& narrowed) {
  const std::string others = narrowed.count() > 1 ? fmt::format(" (and {} more)", narrowed.count() - 1) : "";
  return fmt::format("datastage: warning: the copy is narrower than the source: {}{}; --chmod go+rX opens it",
                     narrowed.first(), others);
}

}  // namespace datastage
