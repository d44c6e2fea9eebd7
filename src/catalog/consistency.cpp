#include "datastage/catalog/consistency.hpp"

#include <fmt/core.h>

#include <array>
#include <set>

#include "datastage/source/mount_table.hpp"
#include "datastage/sys/proc.hpp"

namespace datastage {
namespace {

/// Every node looks these up, so a long list must not be checked whole.
constexpr std::size_t most_operands_compared = 16;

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
    view.local_identity =
        digest_of(packed(read_attribute("/proc/sys/kernel/random/boot_id"), status.device, status.inode));
  }
  return view;
}

/// Two views of each operand: by the path that rank 0 found, which the walk uses, and as this rank reads it.
std::vector<View> view_operands(const Options& options, const Dataset& dataset) {
  std::vector<View> views;
  for (const Operand& operand :
       std::span{dataset.operands}.first(std::min(dataset.operands.size(), most_operands_compared))) {
    const View by_real_path = view_of(*dataset.source, operand.real);
    std::string own_path = operand.real;
    try {
      own_path = look_up(*dataset.source, operand.typed, options.source.links).real;
    } catch (const Error&) {
      // A relative path needs to work in rank 0's directory only.
    }
    views.insert(views.end(), {by_real_path,
                               own_path == operand.real ? by_real_path : view_of(*dataset.source, own_path)});
  }
  return views;
}

/// Collective over the world. Rank 0's values.
template <Plain Value>
std::vector<Value> from_first_rank(Comm& world, const std::vector<Value>& mine) {
  const std::string bytes = world.broadcast(as_text(std::span{mine}));
  std::vector<Value> values;
  for (Unpacker unpack{bytes}; !unpack.empty();) unpack(values.emplace_back());
  return values;
}

/// Only rank 0's list is used. Another one at the same path on another node was surely meant to be.
void require_same_list(Job& job, const std::string& path) {
  const Cluster& cluster = job.cluster();
  std::vector<Digest> state;
  job.step([&] {
    const auto status = File::working_directory(Exit::usage).target_of(path);
    if (cluster.is_leader() && status && status->kind == Kind::file) state = {state_of("", *status)};
  });
  const std::vector<Digest> first_state = from_first_rank(cluster.world, state);
  const bool may_differ = !state.empty() && !first_state.empty() && state != first_state;
  if (cluster.world.reduced(may_differ ? 1 : 0, Reduce::sum) == 0) return;

  std::vector<Digest> content;
  job.step([&] {
    if (may_differ || cluster.world.rank() == 0) {
      content = {digest_of(File{path, O_RDONLY, Exit::usage}.read_all())};
    }
  });
  const std::vector<Digest> first_content = from_first_rank(cluster.world, content);
  job.step([&] {
    if (!may_differ || content == first_content) return;
    throw Error{Exit::usage,
                fmt::format("the list {} differs from the one on {}; every node gets the same files",
                            quote(path), escaped(cluster.hosts.front()))};
  });
}

}  // namespace

void require_same_options(Job& job, const Options& options) {
  std::string sources;
  for (const std::string& operand : options.source.operands) pack(sources, operand);
  std::string filters = packed(options.source.files_from.value_or(""));
  for (const std::string& glob : options.source.excludes) pack(filters, glob);
  const std::string others =
      packed(options.action, options.form, options.force, options.verbose, options.removal,
             options.typed_mode, options.read_bytes, options.memory_bytes, options.network_bytes,
             options.source.links, options.source.recursive, options.backend.backend);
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
  if (options.source.files_from.value_or("-") != "-") {
    require_same_list(job, options.source.files_from.value_or(""));
  }
  if (!dataset.source->prefix().empty()) return;

  std::vector<View> views;
  job.step([&] {
    if (cluster.is_leader()) views = view_operands(options, dataset);
  });
  const std::vector<View> first = from_first_rank(cluster.world, views);
  const auto agree = [](const View& own, const View& other) { return !own.contradicts(other); };
  const auto differing = std::ranges::mismatch(views, first, agree).in1;
  if (cluster.world.reduced(differing == views.end() ? 0 : 1, Reduce::sum) == 0) return;

  // If the source is changing, the nodes may only have looked at different moments.
  bool has_changed = false;
  job.step([&] { has_changed = cluster.is_leader() && view_operands(options, dataset) != views; });
  if (cluster.world.reduced(has_changed ? 1 : 0, Reduce::sum) > 0) return;
  job.step([&] {
    if (differing == views.end()) return;
    const Operand& operand = dataset.operands[(differing - views.begin()) / 2];
    throw Error{Exit::usage,
                fmt::format("{} is not the same here as on {}; SOURCE must lie on storage that all "
                            "nodes share and have mounted",
                            quote(operand.typed), escaped(cluster.hosts.front()))};
  });
}

void require_same_mounts(Job& job, const Dataset& dataset, const TreeMap& map) {
  const Cluster& cluster = job.cluster();
  if (cluster.nodes() == 1 || !dataset.source->prefix().empty()) return;
  const auto entered_mounts = [&] {
    const MountTable table;
    std::set<std::string> roots;
    for (std::uint32_t index = 0; index < dataset.operands.size(); ++index) {
      const Operand& operand = dataset.operands[index];
      for (const std::string& root : table.mounts_inside(operand.real)) {
        if (map.reaches({index, operand.staged + std::string{below(operand.real, root).value_or("")}},
                        true)) {
          roots.insert(root);
        }
      }
    }
    return roots;
  };
  std::set<std::string> own;
  job.step([&] {
    if (cluster.is_leader()) own = entered_mounts();
  });
  if (cluster.world.reduced(own.size(), Reduce::sum) == 0) return;

  std::string packed_roots;
  for (const std::string& root : own) pack(packed_roots, root);
  const std::vector<std::string> by_node = cluster.gather_from_leaders(packed_roots);
  job.step([&] {
    for (std::size_t node = 0; node < by_node.size() && cluster.is_leader(); ++node) {
      for (Unpacker unpack{by_node[node]}; !unpack.empty();) {
        std::string root;
        unpack(root);
        if (own.contains(root)) continue;
        // An automounter mounts it once it is entered.
        (void)File::working_directory(Exit::source).target_of(root + "/.");
        own = entered_mounts();
        if (own.contains(root)) continue;
        throw Error{Exit::source,
                    fmt::format("{} is a mount point on {}, but nothing is mounted there on this node",
                                quote(root), escaped(cluster.hosts[node]))};
      }
    }
  });
}

}  // namespace datastage
