#include "datastage/upkeep/status.hpp"

#include <fmt/core.h>

#include "datastage/cache/recorded_tree.hpp"
#include "datastage/upkeep/inventory.hpp"

namespace datastage {
namespace {

Condition condition_of(const Stock& stock) {
  if (!stock.is_readable) return Condition::unreadable;
  if (!stock.is_published || stock.lacks_entries) return Condition::incomplete;
  return stock.has_changed_entries ? Condition::changed : Condition::whole;
}

/// Nothing if it is no copy, or if a run removes it meanwhile.
std::optional<ListedCopy> list_copy(const Target& copy, const Users& users, ThreadPool& threads) {
  const auto last_use = last_use_of(copy);
  if (!last_use) return std::nullopt;
  ListedCopy listed{.path = copy.shown, .sources = sources_of(copy), .last_use_seconds = last_use->seconds};
  bool is_busy = progress_of_run_at(copy).has_value();
  try {
    Workspace workspace{copy};
    workspace.open_read_only();
    const Stock stock = RecordedTree{workspace, threads}.take_stock();
    listed.condition = condition_of(stock);
    listed.content = stock.content;
    listed.files = stock.files;
    listed.bytes = stock.bytes +
                   room_taken_in_state(copy, joined(state_name::partial, state_name::tree)).bytes +
                   room_taken_in_state(copy, state_name::salvage).bytes;
    listed.users = users.of(copy);
  } catch (const Error& error) {
    if (!is_out_of_reach(error.code())) throw;
    listed.condition = Condition::unreadable;
  }
  const auto last_use_after = last_use_of(copy);
  if (!last_use_after) return std::nullopt;
  is_busy = is_busy || last_use_after != last_use || progress_of_run_at(copy);
  if (is_busy) listed.condition = Condition::staging;
  return listed;
}

/// Collective over the world. On each leader, the node's free bytes and its copies, packed.
std::string list_own_copies(Job& job, const std::string& shown) {
  std::string directory;
  std::vector<Target> states;
  std::vector<SlurmHold> holds;
  job.step_on_leaders([&] {
    directory = real_destination(shown);
    states = find_states_in(directory, shown);
    holds = slurm_holds_around(states, "");
  });
  EndedHolds ended;
  ended.ask_about(job, holds);

  std::string bytes;
  job.step_on_leaders([&] {
    std::optional<std::uint64_t> free_bytes;
    if (own_status(directory).value_or(Status{}).kind == Kind::directory) {
      const File opened{directory, O_RDONLY | O_DIRECTORY,
                        Exit::usage};  // What cannot be listed is not empty.
      free_bytes = free_room(opened).bytes;
    }
    pack(bytes, free_bytes.has_value(), free_bytes.value_or(0));
    Users users{ended, ""};
    if (!states.empty()) users.look_for_open_files(directory);
    for (const Target& state : states) {
      if (const auto listed = list_copy(state, users, job.threads())) listed->pack_into(bytes);
    }
  });
  return bytes;
}

Inventory unpack_inventory(const std::string& directory, const Cluster& cluster,
                           const std::vector<std::string>& by_node) {
  Inventory inventory{directory, cluster.hosts};
  for (std::size_t node = 0; node < by_node.size(); ++node) {
    Unpacker unpack{by_node[node]};
    bool has_limit = false;
    std::uint64_t free_bytes = 0;
    unpack(has_limit, free_bytes);
    if (has_limit) inventory.free_bytes[cluster.hosts[node]] = free_bytes;
    while (!unpack.empty()) {
      inventory.copies.push_back({.hosts = {cluster.hosts[node]}});
      inventory.copies.back().unpack_from(unpack);
    }
  }
  inventory.copies = join_copies(inventory.copies);
  return inventory;
}

bool is_standard_output(const std::string& path) { return path == "/dev/stdout" || path == "/dev/fd/1"; }

/// So that no script takes an earlier answer for this run's, if that fails.
void empty_status_report(const std::string& path) {
  const auto status = File::working_directory(Exit::usage).target_of(path);
  if (path.starts_with("/dev/std") || path.starts_with("/dev/fd/") ||
      (status && status->kind == Kind::special))
    return;
  if (status && status->kind == Kind::file && status->size > 0) {
    const File file{path, O_RDONLY, Exit::usage};
    std::byte first{};
    const bool is_json = file.read({&first, 1}, 0) == 1 && first == std::byte{'{'};
    if (!is_json || file.read_all().find(R"("datastage-)") == std::string::npos) {
      throw Error{Exit::usage, fmt::format("--report would overwrite {}, which is not a report of datastage",
                                           quote(path))};
    }
  }
  save(path, "", Exit::usage);
}

}  // namespace

void show_status(Engine& engine) {
  Job& job = engine.job();
  const Cluster& cluster = job.cluster();
  const Options& options = engine.options();
  const std::optional<std::string>& report = options.status_report;
  job.clock().enter(PhaseId::survey);
  job.step([&] {
    if (cluster.world.is_root() && report) empty_status_report(*report);
  });
  const std::string own = list_own_copies(job, options.destination);
  const auto by_node = cluster.is_leader() ? cluster.lane_comm->gather(own) : std::vector<std::string>{};
  job.step([&] {
    if (!cluster.world.is_root()) return;
    const Inventory inventory = unpack_inventory(options.destination, cluster, by_node);
    if (report && is_standard_output(*report)) return print(inventory_json(inventory));
    if (report) save(*report, inventory_json(inventory), Exit::usage);
    print(inventory_table(inventory));
  });
}

}  // namespace datastage
