// How a Cache measures room, and makes it.

#include <fmt/core.h>
#include <unistd.h>

#include "datastage/cache/cache.hpp"
#include "datastage/cache/claims.hpp"
#include "datastage/cache/copies.hpp"
#include "datastage/sink/record.hpp"
#include "datastage/sys/assert.hpp"
#include "datastage/sys/environment.hpp"
#include "datastage/sys/table.hpp"

namespace datastage {
namespace {

/// A run also writes directories, journals and records. An eviction leaves room for those, if it can.
Need with_margin(Need need) {
  if (need.total.is_empty()) return need;
  need.total = need.total.plus({128_KiB + need.total.bytes / 2048 + 512 * need.total.inodes, 64});
  return need;
}

}  // namespace

// A dry run has not made the state directory.
File Cache::nearest_directory() const {
  std::string_view path = target_.state;
  while (!path.empty() && own_status(path).value_or(Status{}).kind != Kind::directory) path = parent_of(path);
  return {joined(path, ""), O_PATH | O_DIRECTORY, Exit::destination};
}

std::uint32_t Cache::identity_of_partial_tree() const {
  const auto status = own_status(joined(target_.state, joined(state_name::partial, state_name::tree)));
  return status ? stamp_of(*status).identity : 0;
}

Room Cache::count_written() {
  last_written_ = {identity_of_partial_tree(),
                   room_taken_in_state(target_, joined(state_name::partial, state_name::tree))};
  return last_written_.second.plus(room_taken_in_state(target_, state_name::salvage));
}

// The free room is measured last, so that what is written meanwhile counts twice rather than not at all.
Outlook Cache::measure(const Need& largest) {
  Outlook outlook;
  if (policy_.evicts) outlook.claimed = unfilled_claims(find_neighbours());
  // Counting the files takes long, and the last count still holds as a lower bound.
  if (identity_of_partial_tree() == last_written_.first) outlook.written = last_written_.second;
  outlook.free = free_room(nearest_directory()).less(outlook.claimed);
  if (!outlook.lack(with_margin(largest))) return outlook;

  outlook.written = count_written();
  outlook.free = free_room(nearest_directory()).less(outlook.claimed);
  return outlook;
}

EvictionPlan Cache::plan_for(const Need& need, const Outlook& outlook) {
  const auto fits_well = [&](Room evicted) { return !outlook.lack(with_margin(need), evicted); };
  EvictionPlan plan;
  if (policy_.evicts && !fits_well({})) plan = evictor_.plan(find_evictable(), fits_well);
  plan.is_enough = !outlook.lack(need, plan.room);
  return plan;
}

void Cache::require_enough(const Need& need, const Outlook& outlook, const EvictionPlan& plan) const {
  if (plan.is_enough) return;
  constexpr std::size_t most_obstacles_named = 5;
  std::vector<std::string> reasons{outlook.lack(need).value_or("")};
  if (outlook.claimed.bytes > 0) {
    reasons.push_back(fmt::format("other runs are about to write {}", format_size(outlook.claimed.bytes)));
  }
  if (policy_.evicts) {
    reasons.push_back(plan.victims.empty() ? "there is no copy to evict"
                                           : "evicting would free only " + format_size(plan.room.bytes));
  }
  std::copy_n(plan.obstacles.begin(), std::min(plan.obstacles.size(), most_obstacles_named),
              std::back_inserter(reasons));
  throw no_room(target_.shown, format_list(reasons, "; "));
}

// Some file systems, such as XFS and Btrfs, free the blocks of a file only a while after it has been removed.
void Cache::await_freed_room(const Need& need) {
  constexpr Seconds patience{2};
  if (!measure(need).lack(with_margin(need))) return;
  File{nearest_directory(), ".", O_RDONLY | O_DIRECTORY}.attempt(Activity::sync, {}, syncfs);
  for (const auto start = Clock::now(); since(start) < patience && measure(need).lack(need);) {
    std::this_thread::sleep_for(std::chrono::milliseconds{50});
  }
}

void Cache::evict_for(const Need& need, const NameVictim& name) {
  while (true) {
    const Outlook outlook = measure(need);
    const EvictionPlan plan = plan_for(need, outlook);
    require_enough(need, outlook, plan);
    if (plan.victims.empty()) return;
    bool has_evicted_all = true;
    for (const Victim& victim : plan.victims) {
      has_evicted_all = evictor_.evict(victim);
      if (!has_evicted_all) break;
      name(victim);
    }
    if (has_evicted_all) await_freed_room(need);
  }
}

void Cache::in_turn(const std::function<void()>& work) {
  std::optional<Turn> turn;
  if (policy_.evicts)
    turn.emplace(
        target_, [&] { return find_neighbours(); }, job_.timeout(), job_.threads());
  work();
}

void Cache::claim(const Need& need) const {
  const Room most = need.total.plus(need.possible);
  if (workspace_.is_writable() && !most.is_empty()) place_claim(workspace_, most);
}

Outlook Cache::look(const Need& largest) {
  const std::lock_guard lock{mutex_};
  return measure(largest);
}

bool Cache::can_make_room(const Need& need) {
  const std::lock_guard lock{mutex_};
  return plan_for(need, measure(need)).is_enough;
}

bool Cache::try_claim(const Need& need) {
  const std::lock_guard lock{mutex_};
  bool fits = false;
  in_turn([&] {
    fits = !measure(need).lack(policy_.evicts ? with_margin(need) : need);
    if (fits) claim(need);
  });
  return fits;
}

bool Cache::has_room(Room more) const {
  const Room claimed = policy_.evicts ? unfilled_claims(find_neighbours()) : Room{};
  return !free_room(nearest_directory()).less(claimed).lack(more, 0);
}

void Cache::make_room(Room more) {
  ensure(workspace_.is_writable(), "only a run that holds its lock makes room");
  if (has_room(policy_.evicts ? with_margin({more}).total : more)) return;
  const auto name = [](const Victim& victim) {
    say(fmt::format("datastage: evicted {} on {}", victim.describe(), escaped(node_name())));
  };
  const std::lock_guard lock{mutex_};
  in_turn([&] {
    const Need need{count_written().plus(more)};
    evict_for(need, name);
    claim(need);
  });
}

void Cache::make_room_together(const Need& need) {
  EvictionPlan plan;
  job_.step_on_leaders([&] {
    if (target_.is_original) return;
    const std::lock_guard lock{mutex_};
    const auto check = [&] {
      const Outlook outlook = measure(need);
      plan = plan_for(need, outlook);
      require_enough(need, outlook, plan);
      if (plan.victims.empty()) claim(need);
    };
    // In the middle of another run's eviction, there would seem to be neither room nor a copy to evict.
    workspace_.is_writable() ? in_turn(check) : check();
  });
  if (!job_.cluster().world.any(!plan.victims.empty())) return;

  const bool is_dry = !job_.cluster().world.any(workspace_.is_writable());
  name_victims(is_dry ? "would evict" : "evicted", [&](const NameVictim& name) {
    if (is_dry || plan.victims.empty()) return (void)std::ranges::for_each(plan.victims, name);
    const std::lock_guard lock{mutex_};
    in_turn([&] {
      evict_for(need, name);
      claim(need);
    });
  });
}

}  // namespace datastage
