#include "datastage/upkeep/remove.hpp"

#include <fmt/core.h>

#include "datastage/cache/copies.hpp"
#include "datastage/cache/recorded_tree.hpp"
#include "datastage/engine/lock.hpp"

namespace datastage {
namespace {

/// DEST may also be a state directory, which is all that an unfinished copy has.
std::vector<Target> find_states_named(const std::string& destination) {
  const std::string path = real_destination(destination);
  std::vector<Target> states = find_states_at(path, destination);
  if (!states.empty() || !name_of(path).starts_with('.')) return states;
  states = find_states_in(joined(parent_of(path), ""), std::string{parent_of(path)});
  std::erase_if(states, [&](const Target& state) { return state.state != path; });
  return states;
}

Error not_a_copy(const std::string& destination) {
  const std::string path = real_destination(destination);
  if (!own_status(path)) return {Exit::usage, fmt::format("there is no {} on any node", quote(destination))};
  for (std::string above{parent_of(path)}; !above.empty(); above.resize(parent_of(above).size())) {
    for (const Target& copy : find_states_at(above, above)) {
      if (!has_recorded_entry(copy, path.substr(above.size()))) continue;
      return {Exit::usage, fmt::format("refusing to remove {}, which is only a part of the copy {}",
                                       quote(destination), quote(above))};
    }
  }
  return {Exit::usage,
          fmt::format("refusing to remove {}, which is not a copy that datastage has made for this "
                      "user; --status lists those",
                      quote(destination))};
}

/// Collective over the world. On rank 0, the hosts whose leader passes true, as format_hosts() gives them.
std::string hosts_where(const Cluster& cluster, bool holds) {
  if (!cluster.is_leader()) return {};
  std::vector<std::string> hosts;
  const std::vector<std::string> by_node = cluster.lane_comm->gather(holds ? "yes" : "");
  for (std::size_t node = 0; node < by_node.size(); ++node) {
    if (!by_node[node].empty()) hosts.push_back(cluster.hosts[node]);
  }
  return hosts.empty() ? "" : format_hosts(hosts);
}

/// The removal of one state directory on each node that has one, with the entries that it records.
class CopyRemoval {
 public:
  /// A node without a state takes part like one that has the original of --from, and touches nothing.
  CopyRemoval(Engine& engine, const std::optional<Target>& copy)
      : engine_{engine},
        workspace_{copy.value_or(Target{.shown = engine.options().destination, .is_original = true})} {}

  /// Collective over the world. Returns whether anything is left at this node's path.
  bool run() {
    const bool is_dry = engine_.options().is_dry_removal;
    if (!is_dry) lock_for_removal(job_, workspace_);
    job_.step([&] {
      if (has_copy() && !workspace_.is_writable())
        workspace_.open_read_only(is_dry ? IfClosed::skip : IfClosed::open_up);
      if (has_copy()) tree_.emplace(workspace_, job_.threads());
    });
    refuse_unless_free();
    if (is_dry) return count();

    RecordedTree::Removed removed;
    job_.step([&] {
      if (tree_) removed = tree_->remove_files(cluster_.lane.index(), cluster_.lanes);
    });
    note(removed);
    bool has_rest = false;
    job_.step_on_leaders([&] { has_rest = tree_ && finish_removal(workspace_, *tree_, false); });
    release_destination(job_);
    return has_rest;
  }

 private:
  [[nodiscard]] bool has_copy() const { return cluster_.has_lane() && !workspace_.target().is_original; }

  void refuse_unless_free() {
    const Target& copy = workspace_.target();
    const std::string own_job = own_slurm_job(cluster_);
    std::vector<SlurmHold> holds;
    job_.step_on_leaders([&] {
      if (tree_) holds = slurm_holds_around({copy}, own_job);
    });
    EndedHolds ended;
    ended.ask_about(job_, holds);
    job_.step_on_leaders([&] {
      if (!tree_) return;
      Users users{ended, own_job};
      users.look_for_open_files(copy.path);
      const Flock& lock = holders_shut_out_.emplace(shut_out_holders(copy));
      const std::vector<std::string> names = lock ? users.besides_flock_of(copy) : users.of(copy);
      if (!lock || !names.empty()) {
        throw Error{Exit::usage, fmt::format("refusing to remove {}, which is in use by {}",
                                             quote(copy.shown), format_users(names))};
      }
      if (tree_->is_readable()) return;
      throw Error{Exit::usage,
                  fmt::format("cannot tell which files of {} are datastage's, because the record in {} is "
                              "damaged or of an unknown version",
                              quote(copy.shown), quote(copy.state))};
    });
  }

  bool count() {
    Stock stock;
    job_.step_on_leaders([&] {
      if (tree_) stock = tree_->take_stock();
    });
    note({stock.files, stock.bytes});
    return stock.has_changed_entries;
  }

  /// The DONE line speaks of one node's copy.
  void note(RecordedTree::Removed removed) {
    cluster_.node_comm->add_up({&removed.files, &removed.bytes});
    engine_.stats().files += cluster_.world.reduced(removed.files, Reduce::max);
    engine_.stats().bytes += cluster_.world.reduced(removed.bytes, Reduce::max);
  }

  Engine& engine_;
  Job& job_ = engine_.job();
  const Cluster& cluster_ = job_.cluster();
  Workspace workspace_;
  std::optional<RecordedTree> tree_;
  std::optional<Flock> holders_shut_out_;
};

}  // namespace

void remove_copy(Engine& engine) {
  Job& job = engine.job();
  const Cluster& cluster = job.cluster();
  const std::string& destination = engine.options().destination;
  job.clock().enter(PhaseId::survey);
  std::vector<Target> states;
  bool is_no_copy = false;
  job.step([&] {
    states = find_states_named(destination);
    is_no_copy = states.empty() && own_status(real_destination(destination));
  });
  // No leader may remove a state before the node's other ranks have found it, so all look first.
  const std::uint64_t most_states = cluster.world.reduced(states.size(), Reduce::max);
  if (most_states == 0) {
    const bool exists = cluster.world.any(is_no_copy);
    job.step_on_leaders([&] {
      if (exists ? is_no_copy : cluster.world.is_root()) throw not_a_copy(destination);
    });
  }

  bool has_rest = false;
  // A state inside the tree goes first, because it would keep the tree's root from going.
  for (std::uint64_t turn = most_states; turn-- > 0;) {
    CopyRemoval removal{engine, turn < states.size() ? std::optional{states[turn]} : std::nullopt};
    job.guard([&] { has_rest = removal.run(); });
  }

  const bool is_dry = engine.options().is_dry_removal;
  const std::string shown = quote(states.empty() ? destination : states.front().shown);
  const auto tell = [&](bool holds, std::string_view before_hosts, std::string_view after_hosts) {
    const std::string hosts = hosts_where(cluster, holds);
    if (!hosts.empty()) say(fmt::format("datastage: {} on {}{}", before_hosts, hosts, after_hosts));
  };
  tell(!states.empty(), (is_dry ? "would remove " : "removed ") + shown, "");
  tell(has_rest, (is_dry ? "would keep a part of " : "kept a part of ") + shown,
       ": the entries that datastage did not write, or that have been changed since");
  tell(is_no_copy, "left " + shown + " alone", ", where it is not a copy");
}

}  // namespace datastage
