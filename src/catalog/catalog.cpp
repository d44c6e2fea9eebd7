#include "datastage/catalog/catalog.hpp"

#include <fmt/core.h>
#include <malloc.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "datastage/catalog/consistency.hpp"
#include "datastage/schedule/lanes.hpp"
#include "datastage/sink/workspace.hpp"
#include "datastage/source/connect.hpp"
#include "datastage/sys/pack.hpp"
#include "datastage/walk/walk.hpp"

namespace datastage {
namespace {

/// More would not list faster, and every walker may send names to every other.
constexpr int most_walkers = 256;

std::string source_id(const Dataset& dataset, const Operand& operand) {
  return dataset.source->prefix() + operand.real;
}

/// As Target::copy_of. A link such as "current" stays the same source when it is retargeted.
std::string source_names(const Dataset& dataset, const Operand& operand) {
  const std::string typed = std::filesystem::path{locate(operand.typed).path}.lexically_normal();
  return fmt::format("{0}{1}{2}{3}{1}", source_id(dataset, operand), '\0', dataset.source->prefix(),
                     without_final_slashes(typed));
}

Digest version_1_origin(const Dataset& dataset, Links links, std::string_view listed,
                        const std::vector<std::string>& excludes) {
  std::string request = packed(links, listed, excludes.size());
  for (const std::string& glob : excludes) pack(request, glob);
  for (const Operand& operand : dataset.operands) pack(request, source_id(dataset, operand));
  return digest_of(request);
}

/// The first ranks of every node, or of as many nodes as fit.
Walkers choose_walkers(const Cluster& cluster) {
  const int nodes = std::min(cluster.nodes(), most_walkers);
  const int per_node = std::clamp(most_walkers / nodes, 1, cluster.lanes);
  Walkers walkers;
  for (int rank = 0; rank < cluster.world.size(); ++rank) {
    const int node = cluster.node_of_rank[rank].value();
    const int local_rank = cluster.lane_of_rank[rank].value();
    if (local_rank < per_node && node < nodes) walkers.ranks.push_back(rank);
    if (nodes > 1 && node == (cluster.node.value() + 1) % nodes && local_rank == cluster.lane.value()) {
      walkers.confirmer = rank;
    }
  }
  return walkers;
}

/// Collective over the world. Entries are the same on all nodes, so they must suit the most open destination.
WalkRules walk_rules(Job& job, const Options& options, const Dataset& dataset, const Target& target) {
  const Cluster& cluster = job.cluster();
  struct Facts {
    Audience reach;
    bool root_is_foreign = false;
    bool is_blank = false;
  } facts;
  job.step([&] {
    if (!cluster.is_leader()) return;
    const auto root = own_status(target.path);
    const auto has = [&](const char* name) { return own_status(joined(target.state, name)).has_value(); };
    facts = {reach_of(target), root && root->kind == Kind::directory && root->owner != geteuid(),
             !root && !has(state_name::partial) && !has(state_name::salvage)};
  });
  WalkRules rules{.links = options.source.links,
                  .mode = options.mode,
                  .trust_holes = options.action != Action::verify,
                  .reads_everything = options.action == Action::stage,
                  .reach = {Audience::Scope::nobody},
                  .finder = cluster.nodes() <= most_walkers ? static_cast<std::int16_t>(cluster.node.value())
                                                            : Entry::no_node,
                  .host = cluster.nodes() > 1 ? escaped(cluster.host()) : "",
                  .copy = dataset.source->prefix().empty() ? std::optional{target.path} : std::nullopt};
  for (const std::string& part : cluster.gather_from_leaders(packed(facts))) {
    Unpacker{part}(facts);
    rules.reach = either(rules.reach, facts.reach);
    rules.root_is_foreign |= facts.root_is_foreign;
    rules.reads_everything &= facts.is_blank;
  }
  return rules;
}

std::deque<std::string> walk_source(Job& job, const Options& options, const Dataset& dataset,
                                    const Target& target, const Selection& selection) {
  const Cluster& cluster = job.cluster();
  const TreeMap map{dataset.operands, selection};
  require_same_mounts(job, dataset, map);
  Inspector inspector{*dataset.source, dataset.operands, map, walk_rules(job, options, dataset, target)};
  const RunStep step = [&](const auto& work) { job.step(work); };
  auto found =
      walk(cluster.world, choose_walkers(cluster), step, job.threads(), inspector, dataset.operands.size());
  if (inspector.warnings.count() > 0) job.inform(inspector.warnings.lines("datastage: warning: "));
  if (inspector.errors.count() > 0) job.refuse(unreadable(inspector.errors));
  if (inspector.narrowed.count() > 0 && options.action != Action::verify) {
    job.inform(narrower_warning(inspector.narrowed));
  }
  return found;
}

/// Sends each entry to its lane on this node, and from there to that lane on every node. It takes a blob at a
/// time, so that no rank holds its entries twice.
std::deque<std::string> spread(const Cluster& cluster, std::deque<std::string> found, std::size_t lanes) {
  std::deque<std::string> owned;
  for (auto turns = cluster.world.reduced(found.size(), Reduce::max); turns > 0; --turns) {
    std::vector<std::string> by_lane(cluster.node_comm->size());
    if (!found.empty()) {
      for_each_entry(found.front(),
                     [&](const Entry& entry) { by_lane[owning_lane(entry, lanes)] += entry.bytes(); });
      found.pop_front();
    }
    std::string of_this_node;
    for (const std::string& part : cluster.node_comm->all_to_all(std::move(by_lane))) of_this_node += part;
    for (std::string& part : cluster.lane_comm->all_gather(of_this_node)) {
      if (!part.empty()) owned.push_back(std::move(part));
    }
  }
  return owned;
}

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
  Comm& world = job.cluster().world;
  Dataset dataset;
  job.step([&] {
    if (world.rank() != 0) return;
    dataset = open_dataset(options.source, job.threads(), open);
    refuse_clashes(dataset.operands);
  });
  const std::string description = world.broadcast(world.rank() == 0 ? dataset.describe() : "");
  job.step([&] {
    if (world.rank() != 0) dataset = join_dataset(description, open);
  });
  require_same_operands(job, options, dataset);
  return dataset;
}

Target find_target(Job& job, const Options& options, const Dataset& dataset) {
  const Cluster& cluster = job.cluster();
  const Operand& first = dataset.operands.front();
  DestinationStatus seen;
  job.step([&] { seen = look_at(options.destination, source_names(dataset, first), first); });
  std::vector<DestinationStatus> statuses;
  for (const std::string& part : cluster.gather_from_leaders(packed(seen))) {
    Unpacker{part}(statuses.emplace_back());
  }

  bool inside = false;
  try {
    inside = goes_inside(options.form, options.destination, dataset.operands, statuses, cluster.hosts);
  } catch (const Error& error) {
    job.refuse(error);
  }
  Target target;
  job.step([&] {
    target = make_target(options.destination, inside, dataset.operands);
    if (!inside && options.form == Form::guess && first.kind == Kind::directory) {
      target.copy_of = source_names(dataset, first);
    }
    if (cluster.is_leader()) refuse_planted_destination(options.destination, target);
    if (dataset.source->prefix().empty()) {
      refuse_self_copy(target, dataset.operands, cluster.world.rank() == 0);
    }
  });
  return target;
}

Catalog make_catalog(Job& job, const Options& options, Dataset& dataset, const Target& target) {
  const Cluster& cluster = job.cluster();
  Catalog catalog;
  for (const Operand& operand : dataset.operands) {
    catalog.origins.push_back(digest_of(source_id(dataset, operand)));
  }
  catalog.version_1_origins = {
      version_1_origin(dataset, options.source.links, dataset.listed.value_or(""), options.source.excludes),
      version_1_origin(dataset, options.source.links, "", {})};
  catalog.selection =
      std::make_unique<Selection>(options.source.excludes, std::exchange(dataset.listed, std::nullopt));
  // Entries that overwrite each other must meet in one lane, whatever their inodes.
  const std::size_t owning_lanes = operands_overlap(dataset.operands) ? 1 : cluster.lanes;
  std::deque<std::string> blobs =
      spread(cluster, walk_source(job, options, dataset, target, *catalog.selection), owning_lanes);
  catalog.walk_end = Clock::now();

  Manifest owned;
  job.step([&] {
    malloc_trim(0);  // The names that the walk listed are freed, but lie in the arenas of its threads.
    owned = Manifest{std::move(blobs)};
    for (std::uint32_t index = 0; index < owned.size() && cluster.is_on_first_node(); ++index) {
      catalog.files += owned[index].kind == Kind::file ? 1 : 0;
      catalog.bytes += owned.has_content(index) ? owned[index].data_bytes() : 0;
    }
  });
  std::array totals{catalog.files, catalog.bytes};
  cluster.world.reduce(totals, Reduce::sum);
  std::tie(catalog.files, catalog.bytes) = std::tuple_cat(totals);

  auto offers = exchange_offers(*cluster.node_comm, make_offer(owned, catalog.bytes, cluster.lanes));
  catalog.share = make_share(std::move(owned), std::move(offers), cluster.node_comm->rank());
  return catalog;
}

std::string narrower_warning(const Problems& narrowed) {
  const std::string others = narrowed.count() > 1 ? fmt::format(" (and {} more)", narrowed.count() - 1) : "";
  return fmt::format("datastage: warning: the copy is narrower than the source: {}{}; --chmod go+rX opens it",
                     narrowed.first(), others);
}

}  // namespace datastage
