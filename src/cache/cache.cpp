// How a Cache finds the run's neighbours and their users. cache_room.cpp has the rest.

#include "datastage/cache/cache.hpp"

#include <fmt/core.h>

#include "datastage/cache/copies.hpp"
#include "datastage/sys/host_groups.hpp"

namespace datastage {
namespace {

/// More come from a list.
constexpr std::uint32_t most_operands_looked_at = 16;
/// Slurm is asked about a copy's holds only where the answer matters, or once there are this many.
constexpr std::size_t most_holds_kept = 32;

CopySources sources_in(const Dataset& dataset, bool is_share) {
  CopySources sources{.count = dataset.operands.size(), .is_share = is_share};
  for (std::uint32_t index = 0; index < std::min(dataset.operands.size(), most_operands_looked_at); ++index) {
    sources.first.push_back(dataset.location_of(dataset.operands[index]));
  }
  return sources;
}

/// The directory above the tree, in the user's words if they have it.
std::string shown_parent_of(const Target& target) {
  const std::string_view shown = without_final_slashes(target.shown);
  if (name_of(shown) != name_of(target.path)) return joined(parent_of(target.path), "");
  return std::string{shown.substr(0, shown.size() - name_of(shown).size())};
}

}  // namespace

// Several operands go into one directory, so what lies beside them is inside the tree.
std::vector<Target> Cache::find_neighbours() const {
  const std::string above{parent_of(target_.path)};
  std::vector<Target> states = find_states_in(above.empty() ? "/" : above, shown_parent_of(target_));
  if (has_several_operands_)
    std::ranges::move(find_states_in(target_.path, target_.shown), std::back_inserter(states));
  const std::uint64_t device = nearest_directory().status().device;
  std::erase_if(states, [&](const Target& state) {
    return state.path == target_.path || own_status(state.state).value_or(Status{}).device != device;
  });
  for (Target& state : states) {
    if (state.shown.empty()) state.shown = ".";
  }
  return states;
}

std::vector<Target> Cache::find_evictable() const {
  std::vector<Target> copies = find_neighbours();
  std::erase_if(copies, [&](const Target& copy) {
    // Several sources that went into the same directory lie beside the tree. Any other copy there lies around
    // it.
    const bool is_around = below(copy.path, target_.path) && !below(copy.path, copy.state);
    return is_around || spared_.contains(copy.path);
  });
  return copies;
}

void Cache::find_spared(const Dataset& dataset) {
  std::string paths;
  job_.step_on_leaders([&] {
    if (target_.is_original) return;
    std::set<std::string, std::less<>> neighbours;
    for (const Target& state : find_neighbours()) neighbours.insert(state.path);
    const auto spare = [&](std::string_view path) {
      if (const auto found = neighbours.find(path); found != neighbours.end())
        pack(paths, neighbours.extract(found).value());
    };
    // A copy that holds this run's tree must not go while the tree has no state of its own to set it apart.
    if (!own_status(target_.state) || below(target_.path, target_.state)) spare(parent_of(target_.path));
    for (std::uint32_t index = 0; index < dataset.operands.held() && !neighbours.empty(); ++index) {
      const Operand operand = dataset.operands[index];
      spare(target_.path + operand.staged);
      for (std::string_view path = operand.real; dataset.is_mounted_here() && !path.empty();
           path = parent_of(path)) {
        spare(path);
      }
    }
  });
  const std::vector<std::string> parts{job_.cluster().node_comm->broadcast(paths)};
  for (const std::string_view path : unpack_texts(parts)) spared_.emplace(path);
}

// The original of --from may lie in a copy, which the job then uses like one that it has staged.
void Cache::hold_originals(const Dataset& dataset) {
  for (std::uint32_t index = 0; index < std::min(dataset.operands.size(), most_operands_looked_at); ++index) {
    const Operand operand = dataset.operands[index];
    for (std::string path = operand.real; !path.empty(); path.resize(parent_of(path).size())) {
      for (const Target& copy : find_states_at(path, path)) {
        if (!last_use_of(copy) || (!target_.is_original && copy.path == target_.path)) continue;
        originals_.emplace_back(copy.path, Flock::Mode::shared);
        if (policy_.holds_copy && !own_job_.empty()) place_slurm_hold(open_own_state(copy.state), own_job_);
      }
    }
  }
}

void Cache::ask_about_holds(const std::function<std::vector<Target>()>& find_copies,
                            const std::string& ignored_job) {
  std::vector<SlurmHold> holds;
  job_.step_on_leaders([&] {
    if (!target_.is_original) holds = slurm_holds_around(find_copies(), ignored_job);
  });
  ended_.ask_about(job_, holds);
}

void Cache::prepare(const Dataset& dataset, bool will_lock) {
  own_job_ = own_slurm_job(job_.cluster());
  has_several_operands_ = dataset.operands.size() > 1;
  workspace_.describe_sources(sources_in(dataset, policy_.is_share).encode());
  for (std::uint32_t index = 0; has_several_operands_ && index < dataset.operands.size(); ++index) {
    if (index == most_operands_looked_at) break;
    const std::string staged = dataset.operands[index].staged;
    operand_copies_.push_back({target_.path + staged, target_.shown_path(staged)});
  }
  if (!will_lock) return;
  if (policy_.has_origin) {
    job_.step_on_leaders([&] {
      if (job_.cluster().has_source()) hold_originals(dataset);
    });
  }
  if (!policy_.evicts) return;

  constexpr Need for_state{.total = {.bytes = 64_KiB, .inodes = 16}};
  bool is_full = false;
  job_.step_on_leaders(
      [&] { is_full = !target_.is_original && free_room(nearest_directory()).lack(for_state.total, 0); });
  if (!job_.cluster().world.any(is_full)) return;
  begin(dataset);
  name_victims("evicted", [&](const NameVictim& name) {
    if (!is_full) return;
    const std::lock_guard lock{mutex_};
    in_turn([&] {
      if (plan_for(for_state, measure(for_state)).is_enough) evict_for(for_state, name);
    });
  });
}

void Cache::begin(const Dataset& dataset) {
  if (!policy_.evicts) return;
  spared_.clear();
  find_spared(dataset);
  ask_about_holds([&] { return find_evictable(); }, own_job_);
}

std::vector<std::string> Cache::find_other_users(bool asks) {
  if (!job_.cluster().world.any(asks)) return {};
  std::vector<Target> copies;
  const auto find_copies = [&] {
    if (!asks) return copies;
    copies = {target_};
    std::ranges::copy_if(operand_copies_, std::back_inserter(copies),
                         [](const Target& copy) { return !find_states_at(copy.path, copy.shown).empty(); });
    return copies;
  };
  ask_about_holds(find_copies, own_job_);
  std::set<std::string> names;
  job_.step_on_leaders([&] {
    const Users users{ended_, own_job_};
    for (const Target& copy : copies) std::ranges::move(users.of(copy), std::inserter(names, names.end()));
  });
  return {names.begin(), names.end()};
}

void Cache::hold_copy() {
  if (own_job_.empty()) return;
  std::vector<SlurmHold> holds;
  job_.step_on_leaders([&] {
    if (target_.is_original) return;
    if (!policy_.holds_copy) return remove_slurm_hold(workspace_.state(), own_job_);
    place_slurm_hold(workspace_.state(), own_job_);
    holds = slurm_holds_on(target_);
  });
  if (!job_.cluster().world.any(holds.size() > most_holds_kept)) return;
  ended_.ask_about(job_, holds);
  job_.step_on_leaders([&] {
    for (const SlurmHold& hold : holds) {
      if (hold.job != own_job_ && ended_.contains(hold)) remove_slurm_hold(workspace_.state(), hold.job);
    }
  });
}

// What has been removed is named even if the work then fails.
void Cache::name_victims(std::string_view verb, const std::function<void(const NameVictim&)>& work) {
  const Cluster& cluster = job_.cluster();
  std::string victims;
  std::exception_ptr failure;
  job_.step_on_leaders([&] {
    try {
      work([&](const Victim& victim) { pack(victims, victim.copy.shown, victim.describe()); });
    } catch (const Error&) {
      failure = std::current_exception();
    }
  });
  if (!cluster.world.any(!victims.empty() || failure)) return;

  const auto by_node = cluster.is_leader() ? cluster.lane_comm->gather(victims) : std::vector<std::string>{};
  HostGroups<std::string> by_copy;
  std::vector<std::string> descriptions;
  for (std::size_t node = 0; node < by_node.size(); ++node) {
    for (Unpacker unpack{by_node[node]}; !unpack.empty();) {
      std::string shown;
      std::string description;
      unpack(shown, description);
      if (by_copy.add(shown, cluster.hosts[node])) descriptions.push_back(description);
    }
  }
  for (std::size_t group = 0; group < descriptions.size(); ++group) {
    say(fmt::format("datastage: {} {} on {}", verb, descriptions[group],
                    format_hosts(by_copy.groups()[group].hosts)));
  }
  job_.step([&] {
    if (failure) std::rethrow_exception(failure);
  });
}

}  // namespace datastage
