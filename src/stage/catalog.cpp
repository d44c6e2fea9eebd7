#include "datastage/stage/catalog.hpp"

#include <fmt/core.h>
#include <malloc.h>

#include <array>

#include "datastage/plan/lanes.hpp"
#include "datastage/sys/pack.hpp"
#include "datastage/walk/walk.hpp"

namespace datastage {
namespace {

/// More would not list faster, and every walker may send names to every other.
constexpr int most_walkers = 256;

std::string source_id(const Dataset& dataset, const Operand& operand) {
  return dataset.source->prefix() + operand.real;
}

Digest request_digest(const Options& options, const Dataset& dataset) {
  std::string request =
      packed(options.source.links, dataset.listed.value_or(""), options.source.excludes.size());
  for (const std::string& glob : options.source.excludes) pack(request, glob);
  for (const Operand& operand : dataset.operands) pack(request, source_id(dataset, operand));
  return digest_of(request);
}

/// The first ranks of every node, or of as many nodes as fit.
std::vector<int> choose_walkers(const Cluster& cluster) {
  const int per_node = std::clamp(most_walkers / cluster.nodes(), 1, cluster.lanes);
  std::vector<int> walkers;
  for (int rank = 0; rank < cluster.world.size(); ++rank) {
    if (cluster.local_rank_of_rank[rank] < per_node && cluster.node_of_rank[rank] < most_walkers) {
      walkers.push_back(rank);
    }
  }
  return walkers;
}

std::deque<std::string> walk_source(Job& job, const Options& options, Dataset& dataset,
                                    const Target& target) {
  const Cluster& cluster = job.cluster();
  const Selection selection{options.source.excludes, std::exchange(dataset.listed, std::nullopt)};
  Inspector inspector{*dataset.source,
                      dataset.operands,
                      selection,
                      {.links = options.source.links,
                       .mode = options.mode,
                       .finder = cluster.nodes() <= most_walkers ? cluster.node : Entry::no_node,
                       .host = cluster.nodes() > 1 ? escaped(cluster.hosts[cluster.node]) + ": " : "",
                       .copy = dataset.source->prefix().empty() ? std::optional{target.path} : std::nullopt}};
  const RunStep step = [&](const auto& work) { job.step(work); };
  auto found =
      walk(cluster.world, choose_walkers(cluster), step, job.threads(), inspector, dataset.operands.size());
  if (inspector.warnings.count() > 0) job.inform(inspector.warnings.lines("datastage: warning: "));
  if (inspector.errors.count() > 0) job.refuse(unreadable(inspector.errors));
  return found;
}

/// Sends each entry to its lane on this node, and from there to that lane on every node. It takes a blob at a
/// time, so that no rank holds its entries twice.
std::deque<std::string> spread(const Cluster& cluster, std::deque<std::string> found, std::size_t lanes) {
  std::deque<std::string> owned;
  for (auto turns = cluster.world.reduced(found.size(), Reduce::max); turns > 0; --turns) {
    std::vector<std::string> by_lane(cluster.crew->size());
    if (!found.empty()) {
      for_each_entry(found.front(),
                     [&](const Entry& entry) { by_lane[owning_lane(entry, lanes)] += entry.bytes(); });
      found.pop_front();
    }
    std::string of_this_node;
    for (const std::string& part : cluster.crew->all_to_all(std::move(by_lane))) of_this_node += part;
    for (std::string& part : cluster.lane->all_gather(of_this_node)) {
      if (!part.empty()) owned.push_back(std::move(part));
    }
  }
  return owned;
}

std::vector<LaneOffer> exchange_offers(Comm& crew, const LaneOffer& mine) {
  std::vector<LaneOffer> offers;
  for (const std::string& part : crew.all_gather(packed(mine.small_bytes, mine.large_entries))) {
    LaneOffer& offer = offers.emplace_back();
    Unpacker{part}(offer.small_bytes, offer.large_entries);
  }
  return offers;
}

}  // namespace

Dataset find_dataset(Job& job, const Options& options) {
  Comm& world = job.cluster().world;
  const std::string shared_options =
      packed(options.action, options.form, options.force, options.verbose, options.mode.value_or(0xffff),
             options.read_bytes, options.memory_bytes, options.source.links, options.source.excludes.size());
  Dataset dataset;
  job.step([&] {
    if (world.rank() != 0) return;
    dataset = open_dataset(options.source, job.threads());
    refuse_clashes(dataset.operands);
  });
  const std::string message =
      world.broadcast(world.rank() == 0 ? packed(shared_options, dataset.describe()) : "");
  job.step([&] {
    std::string_view their_options;
    std::string_view description;
    Unpacker{message}(their_options, description);
    if (their_options != shared_options) throw Error{Exit::usage, "this rank has other options than rank 0"};
    if (world.rank() != 0) dataset = join_dataset(description);
  });
  return dataset;
}

Target find_target(Job& job, const Options& options, const Dataset& dataset) {
  const Cluster& cluster = job.cluster();
  const Operand& first = dataset.operands.front();
  Sighting seen;
  job.step([&] { seen = look_at(options.destination, source_id(dataset, first), first); });
  std::vector<Sighting> sightings;
  for (const std::string& part : cluster.gather_from_leaders(packed(seen))) {
    Unpacker{part}(sightings.emplace_back());
  }

  bool inside = false;
  try {
    inside = goes_inside(options.form, options.destination, dataset.operands, sightings, cluster.hosts);
  } catch (const Error& error) {
    job.refuse(error);
  }
  Target target;
  job.step([&] {
    target = make_target(options.destination, inside, dataset.operands);
    if (!inside && options.form == Form::guess && first.kind == Kind::directory) {
      target.copy_of = source_id(dataset, first);
    }
    if (dataset.source->prefix().empty()) {
      refuse_self_copy(target, dataset.operands, cluster.world.rank() == 0);
    }
  });
  return target;
}

Catalog make_catalog(Job& job, const Options& options, Dataset& dataset, const Target& target) {
  const Cluster& cluster = job.cluster();
  Catalog catalog{.request = request_digest(options, dataset)};
  // Entries that overwrite each other must meet in one lane, whatever their inodes.
  const std::size_t owning_lanes = operands_overlap(dataset.operands) ? 1 : cluster.lanes;
  std::deque<std::string> blobs = spread(cluster, walk_source(job, options, dataset, target), owning_lanes);

  Manifest owned;
  std::array<std::uint64_t, 3> totals{};
  job.step([&] {
    malloc_trim(0);  // The names that the walk listed are freed, but lie in the arenas of its threads.
    owned = Manifest{std::move(blobs)};
    for (std::uint32_t index = 0; index < owned.size() && cluster.node == 0; ++index) {
      totals[0] += owned[index].kind == Kind::file ? 1 : 0;
      totals[1] += owned.has_content(index) ? owned[index].data_bytes() : 0;
      totals[2] += digest_of(owned[index].path());
    }
  });
  cluster.world.reduce(totals, Reduce::sum);
  std::tie(catalog.files, catalog.bytes, catalog.listing) = std::tuple_cat(totals);

  auto offers = exchange_offers(*cluster.crew, make_offer(owned, catalog.bytes, cluster.lanes));
  catalog.share = make_share(std::move(owned), std::move(offers), cluster.crew->rank());
  return catalog;
}

}  // namespace datastage
