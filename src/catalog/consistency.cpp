#include "datastage/catalog/consistency.hpp"

#include <fmt/core.h>

#include <array>
#include <map>
#include <set>

#include "datastage/sink/target.hpp"
#include "datastage/source/mount_table.hpp"
#include "datastage/sys/proc.hpp"
#include "datastage/walk/list_file.hpp"
#include "datastage/walk/operand_lookup.hpp"
#include "datastage/walk/tree_map.hpp"

namespace datastage {
namespace {

/// Every node looks these up, so a long list must not be checked whole.
constexpr std::uint32_t most_operands_compared = 16;

/// What a node finds at a path.
struct View {
  Digest state = 0;
  Digest local_identity = 0;  ///< 0 on storage that nodes can share.
  bool is_shared_directory = false;
  bool operator==(const View&) const = default;

  /// A node may well export its own disk to the others.
  [[nodiscard]] bool contradicts(const View& other) const {
    // The clients of an object store each make up their own times for a directory.
    if (is_shared_directory && other.is_shared_directory) return false;
    const bool are_both_local = local_identity != 0 && other.local_identity != 0;
    return state != other.state || (are_both_local && local_identity != other.local_identity);
  }
};

View view_of(Source& source, const std::string& path) {
  const Status status = source.status(path);
  const VolumeTraits volume = source.volume(path, status);
  const std::uint64_t size = status.kind == Kind::file ? status.size : 0;
  View view{digest_of(packed(status.kind, size, status.mtime, status.ctime, volume.image))};
  view.is_shared_directory =
      status.kind == Kind::directory && !volume.is_local && !volume.is_layered && volume.image == 0;
  if (volume.is_local) {
    view.local_identity = digest_of(packed(boot_id(), status.device, status.inode));
  }
  return view;
}

/// Two views of each operand: by the path that rank 0 found, which the walk uses, and as this rank reads it.
std::vector<View> view_operands(const Options& options, const Dataset& dataset) {
  std::vector<View> views;
  for (std::uint32_t index = 0; index < std::min(dataset.operands.size(), most_operands_compared); ++index) {
    const Operand operand = dataset.operands[index];
    const View by_real_path = view_of(*dataset.source, operand.real);
    std::string own_path = operand.real;
    try {
      own_path = look_up(*dataset.source, operand.typed, options.source.links).real;
    } catch (const Error&) {
      // A relative path needs to work in rank 0's directory only.
    }
    views.push_back(by_real_path);
    views.push_back(own_path == operand.real ? by_real_path : view_of(*dataset.source, own_path));
  }
  return views;
}

/// Collective over the world. Rank 0's values.
template <Plain Value>
std::vector<Value> from_first_rank(Comm& world, const std::vector<Value>& mine) {
  return values_in<Value>(world.broadcast(as_text(std::span{mine})));
}

void step_on_leaders_with_source(Job& job, const std::function<void()>& work) {
  job.step_on_leaders([&] {
    if (job.cluster().has_source()) work();
  });
}

/// Only rank 0's list is used. Another one at the same path on another node was surely meant to be.
void require_same_list(Job& job, const std::string& path) {
  const Cluster& cluster = job.cluster();
  std::vector<Digest> state;
  step_on_leaders_with_source(job, [&] {
    const auto status = File::working_directory(Exit::usage).target_of(path);
    if (status && status->kind == Kind::file) state = {state_of("", *status)};
  });
  const std::vector<Digest> first_state = from_first_rank(cluster.world, state);
  const bool may_differ = !state.empty() && !first_state.empty() && state != first_state;
  if (!cluster.world.any(may_differ)) return;

  std::vector<Digest> content;
  job.step([&] {
    if (may_differ || cluster.world.is_root()) content = {digest_of_list(path)};
  });
  const std::vector<Digest> first_content = from_first_rank(cluster.world, content);
  job.step([&] {
    if (!may_differ || content == first_content) return;
    throw Error{Exit::usage,
                fmt::format("the list {} differs from the one on {}; every node gets the same files",
                            quote(path), escaped(cluster.hosts.front()))};
  });
}

/// On a leader. The mount points of this node that the walk enters.
std::set<std::string> entered_mounts(const Dataset& dataset) {
  const MountTable table;
  const TreeMap map{dataset.operands, dataset.selection};
  std::set<std::string> mounts;
  for (std::uint32_t index = 0; index < dataset.operands.size(); ++index) {
    const Operand operand = dataset.operands[index];
    for (const std::string& mount : table.mounts_inside(operand.real)) {
      const std::string staged = operand.staged + std::string{below(operand.real, mount).value_or("")};
      if (map.reaches(operand, staged, true)) mounts.insert(mount);
    }
  }
  return mounts;
}

/// For each mount point, the first node that has it.
using MountOwners = std::map<std::string, NodeId>;

std::string pack_owners(const MountOwners& owners) {
  std::string bytes;
  for (const auto& [mount, node] : owners) pack(bytes, mount, node);
  return bytes;
}

/// A mount point may come more than once.
MountOwners unpack_owners(std::string_view bytes) {
  MountOwners owners;
  for (Unpacker unpack{bytes}; !unpack.empty();) {
    std::string mount;
    NodeId node;
    unpack(mount, node);
    NodeId& first = owners.emplace(mount, node).first->second;
    first = std::min(first, node);
  }
  return owners;
}

/// Collective over the world.
MountOwners mounts_of_all_nodes(const Cluster& cluster, const std::set<std::string>& own) {
  MountOwners owners;
  for (const std::string& mount : own) owners.emplace(mount, cluster.node);
  const auto unite = [](std::string& collected, std::string_view further) {
    collected = pack_owners(unpack_owners(collected + std::string{further}));
  };
  return unpack_owners(cluster.world.broadcast(cluster.world.merge(pack_owners(owners), unite)));
}

}  // namespace

void require_same_options(Job& job, const Options& options) {
  std::string sources;
  for (const std::string& operand : options.source.operands) pack(sources, operand);
  std::string filters = packed(options.source.files_from.value_or(""));
  for (const std::string& glob : options.source.excludes) pack(filters, glob);
  const MinNodes min_nodes = options.min_nodes.value_or(MinNodes{});
  std::string others =
      packed(options.action, options.form, options.force, options.verbose, options.removal,
             options.typed_mode, options.read_bytes, options.memory_bytes, options.network_bytes,
             options.source.links, options.source.recursive, options.backend.backend, min_nodes.amount,
             min_nodes.is_percent, options.min_nodes.has_value());
  pack(others, options.source.unpack, options.source.strip_components, options.relocate);
  pack(others, options.evict, options.holds_copy, options.is_dry_removal);
  if (options.from) pack(others, lower(trimmed(*options.from)));
  if (options.split) {
    pack(others, options.split->copies, options.split->seed);
    for (const std::string& glob : options.split->common_globs) pack(others, glob);
  }
  constexpr std::array names{"another SOURCE", "another --exclude or --files-from", "other options"};
  const std::vector mine{digest_of(sources), digest_of(filters), digest_of(others)};
  const std::vector first = from_first_rank(job.cluster().world, mine);
  job.step([&] {
    const auto differing = std::ranges::mismatch(mine, first).in1;
    if (differing == mine.end()) return;
    throw Error{Exit::usage,
                fmt::format("this rank has {} than rank 0; all ranks need the same command, but for DEST",
                            names.at(differing - mine.begin()))};
  });
}

void require_same_operands(Job& job, const Options& options, const Dataset& dataset) {
  const Cluster& cluster = job.cluster();
  if (cluster.nodes() == 1) return;
  if (const auto& list = options.source.files_from; list && *list != "-") require_same_list(job, *list);
  if (!dataset.source->is_mounted()) return;

  std::vector<View> views;
  step_on_leaders_with_source(job, [&] { views = view_operands(options, dataset); });
  const std::vector<View> first = from_first_rank(cluster.world, views);
  const auto agree = [](const View& own, const View& other) { return !own.contradicts(other); };
  const auto differing = std::ranges::mismatch(views, first, agree).in1;
  if (cluster.world.all(differing == views.end())) return;

  // If the source is changing, the nodes may only have looked at different moments.
  bool has_changed = false;
  step_on_leaders_with_source(job, [&] { has_changed = view_operands(options, dataset) != views; });
  if (cluster.world.any(has_changed)) return;
  job.step([&] {
    if (differing == views.end()) return;
    const Operand operand = dataset.operands[static_cast<std::uint32_t>(differing - views.begin()) / 2];
    throw Error{Exit::usage,
                fmt::format("{} is not the same here as on {}; SOURCE must lie on storage that all "
                            "nodes share and have mounted",
                            quote(operand.typed), escaped(cluster.hosts.front()))};
  });
}

bool sees_same_source(Job& job, const Dataset& dataset) {
  const Cluster& cluster = job.cluster();
  std::vector<View> views;
  job.step_on_leaders([&] {
    const std::string path = dataset.operands.front().real;
    if (own_status(path)) views = {view_of(*dataset.source, path)};
  });
  const std::vector<View> first = from_first_rank(cluster.world, views);
  const bool is_same = !views.empty() && !first.empty() && !views.front().contradicts(first.front());
  return cluster.node_comm->any(is_same || cluster.has_source());
}

void require_same_mounts(Job& job, const Dataset& dataset) {
  const Cluster& cluster = job.cluster();
  if (cluster.nodes() == 1 || !dataset.source->is_mounted()) return;
  std::set<std::string> own;
  step_on_leaders_with_source(job, [&] { own = entered_mounts(dataset); });
  const MountOwners owners = mounts_of_all_nodes(cluster, own);
  if (owners.empty()) return;

  step_on_leaders_with_source(job, [&] {
    for (const auto& [mount, node] : owners) {
      if (own.contains(mount)) continue;
      // An automounter mounts it once it is entered.
      (void)File::working_directory(Exit::source).target_of(mount + "/.");
      own = entered_mounts(dataset);
      if (own.contains(mount)) continue;
      const std::string text =
          fmt::format("{} is a mount point on {}, but nothing is mounted there on this node", quote(mount),
                      escaped(cluster.host_of(node)));
      return job.failure().record(Exit::source, text, Blame::missing_source);
    }
  });
}

}  // namespace datastage
