#include "datastage/catalog/source_probe.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <future>
#include <set>

#include "datastage/source/connect.hpp"
#include "datastage/sys/pack.hpp"
#include "datastage/walk/list_file.hpp"

namespace datastage {
namespace {

/// Once some nodes have found the source, the others get this long after the latest answer.
constexpr Seconds patience_with_few{2};
/// If none has, it is the storage that is slow, and no node is to blame.
constexpr Seconds patience_with_all{10};
constexpr Seconds wait_per_step{0.05};

/// What a node finds at a path.
struct MountStatus {
  enum class Kind : std::uint8_t { hung, broken, absent, empty, found };

  Kind kind = Kind::hung;
  std::int64_t file_system = 0;  ///< Its type, at the path or at the nearest ancestor that exists.
  std::string why;               ///< Unless it was found.
};

bool is_empty_directory(const File& file) {
  return file.status().kind == Kind::directory && !file.has_names();
}

MountStatus look_at_mount(const std::string& path) {
  MountStatus status{MountStatus::Kind::found};
  for (std::string_view above = path;; above = parent_of(without_final_slashes(above))) {
    try {
      const File file{above.empty() ? "/" : std::string{above}, O_PATH, Exit::source};
      status.file_system = file.file_system().f_type;
      if (above != path || !is_empty_directory(file)) return status;
      return {MountStatus::Kind::empty, status.file_system, quote(path) + " is empty here"};
    } catch (const Error& error) {
      if (error.code() != ENOENT || above.empty()) return {MountStatus::Kind::broken, 0, error.what()};
      if (above == path) status = {MountStatus::Kind::absent, 0, error.what()};
    }
  }
}

/// On rank 0. An absolute path that stands for the source, or "" if there is no telling or it is not mounted.
std::string path_to_probe(const SourceOptions& options) {
  std::string first = options.operands.empty() ? "" : options.operands.front();
  if (first.empty() && options.files_from) first = peek_at_list(*options.files_from);
  if (first.empty()) return {};
  const Location location = locate(first);
  return location.prefix.empty() ? location.path : "";
}

/// Collective over the world. Returns nothing on ranks other than leaders.
std::optional<MountStatus> await_own_status(Job& job, const std::string& path) {
  const Cluster& cluster = job.cluster();
  const auto promise = std::make_shared<std::promise<MountStatus>>();
  const std::shared_future<MountStatus> future = promise->get_future();
  if (cluster.is_leader()) {
    job.workers().readers.submit([promise, path] {
      const Activity::Dispensable dispensable;
      promise->set_value(look_at_mount(path));
    });
  }
  auto last_answer = Clock::now();
  for (std::uint64_t answered_before = 0;;) {
    bool has_answer = false;
    job.step_on_leaders([&] { has_answer = future.wait_for(wait_per_step) == std::future_status::ready; });
    std::uint64_t answered = has_answer ? 1 : 0;
    std::uint64_t found = has_answer && future.get().kind == MountStatus::Kind::found ? 1 : 0;
    cluster.world.add_up({&answered, &found});
    if (answered > answered_before) last_answer = Clock::now();
    answered_before = answered;
    const Seconds patience = std::min(found > 0 ? patience_with_few : patience_with_all, job.timeout() / 2);
    if (std::cmp_less(answered, cluster.nodes()) && !cluster.world.any(since(last_answer) > patience)) {
      std::this_thread::sleep_for(wait_per_step / 10);
      continue;
    }
    if (!cluster.is_leader() || found == 0 || std::cmp_equal(found, cluster.nodes())) return std::nullopt;
    if (has_answer) return future.get();
    return MountStatus{.why = fmt::format("no answer for {:g} s to open {}", patience.count(), quote(path))};
  }
}

/// On rank 0. The nodes and their reasons, packed.
std::string judge_mounts(const std::vector<std::string>& by_node) {
  std::vector<MountStatus> statuses;
  std::set<std::int64_t> file_systems;
  for (const std::string& bytes : by_node) {
    MountStatus& status = statuses.emplace_back();
    Unpacker{bytes}(status.kind, status.file_system, status.why);
    if (status.kind == MountStatus::Kind::found) file_systems.insert(status.file_system);
  }
  std::string verdicts;
  for (NodeId node; node.index() < statuses.size(); ++node) {
    const MountStatus& status = statuses[node.index()];
    if (!file_systems.contains(status.file_system)) pack(verdicts, node, status.why);
  }
  return verdicts;
}

}  // namespace

std::map<NodeId, std::string> find_nodes_without_source(Job& job, const SourceOptions& options) {
  const Cluster& cluster = job.cluster();
  if (cluster.nodes() == 1) return {};
  std::string path;
  job.step([&] {
    if (cluster.world.is_root()) path = path_to_probe(options);
  });
  path = cluster.world.broadcast(path);
  if (path.empty()) return {};

  std::string verdicts;
  if (const std::optional<MountStatus> own = await_own_status(job, path)) {
    verdicts = judge_mounts(cluster.lane_comm->gather(packed(own->kind, own->file_system, own->why)));
  }
  verdicts = cluster.world.broadcast(verdicts);
  std::map<NodeId, std::string> nodes;
  for (Unpacker unpack{verdicts}; !unpack.empty();) {
    NodeId node;
    unpack(node);
    unpack(nodes[node]);
  }
  return nodes;
}

}  // namespace datastage
