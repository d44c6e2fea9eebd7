#include "datastage/cache/evictor.hpp"

#include <fmt/core.h>

#include "datastage/cache/copies.hpp"
#include "datastage/cache/recorded_tree.hpp"

namespace datastage {

std::string Victim::describe() const {
  return fmt::format("{}{} ({}, last used {})", is_published ? "" : "the unfinished copy ", quote(copy.shown),
                     format_size(room.bytes), format_minute(last_use.seconds));
}

ThreadPool& Evictor::threads() { return threads_ ? *threads_ : threads_.emplace(cancellable_.max_threads()); }

Users Evictor::users_of(const std::vector<Target>& copies) const {
  Users users{ended_, ""};
  std::set<std::string> directories;
  for (const Target& copy : copies) {
    directories.emplace(below(copy.path, own_.path) ? copy.path : parent_of(copy.path));
  }
  for (const std::string& directory : directories) users.look_for_open_files(directory);
  return users;
}

bool Evictor::is_being_staged(const Target& copy, bool has_its_lock) const {
  return std::ranges::any_of(states_around(copy), [&](const Target& other) {
    const bool is_this_run = other.state == own_.state || (has_its_lock && other.state == copy.state);
    return !is_this_run && progress_of_run_at(other);
  });
}

std::optional<Victim> Evictor::assess(const Target& copy, Timestamp last_use) try {
  Workspace workspace{copy};
  workspace.open_read_only();
  if (!workspace.state()) return std::nullopt;
  const Stock stock =
      RecordedTree{workspace, threads(), [&] { cancellable_.check_cancelled(); }}.take_stock();
  const auto has = [&](const char* name) { return workspace.state().status_of(name).has_value(); };
  const bool has_work = has(state_name::partial) || has(state_name::salvage);
  if (!stock.is_readable || (stock.removable_files == 0 && stock.files > 0 && !has_work)) return std::nullopt;
  return Victim{copy, last_use, stock.removable.plus(room_taken_in_state(copy, ".")),
                has(state_name::record)};
} catch (const Error& error) {
  if (!is_out_of_reach(error.code())) throw;  // Otherwise another run has removed it meanwhile.
  return std::nullopt;
}

EvictionPlan Evictor::plan(const std::vector<Target>& copies, const std::function<bool(Room)>& is_enough) {
  std::multimap<Timestamp, Target> by_last_use;
  for (const Target& copy : copies) {
    const auto last_use = last_use_of(copy);
    if (last_use && !tried_.contains(copy.state)) by_last_use.emplace(*last_use, copy);
  }
  const Users users = users_of(copies);
  EvictionPlan plan;
  for (const auto& [last_use, copy] : by_last_use) {
    if (is_enough(plan.room)) break;
    std::vector<std::string> using_it = users.of(copy);
    if (is_being_staged(copy, false)) using_it.emplace_back("another datastage run");
    if (!using_it.empty()) {
      plan.obstacles.push_back(fmt::format("{} is in use by {}", quote(copy.shown), format_users(using_it)));
      continue;
    }
    const std::pair key{copy.state, last_use};
    if (!assessed_.contains(key)) assessed_[key] = assess(copy, last_use);
    if (const std::optional<Victim>& victim = assessed_[key]) {
      plan.victims.push_back(*victim);
      plan.room = plan.room.plus(victim->room);
    }
  }
  plan.is_enough = is_enough(plan.room);
  return plan;
}

bool Evictor::evict(const Victim& victim) {
  const Target& copy = victim.copy;
  tried_.insert(copy.state);
  Workspace workspace{copy};
  if (!workspace.try_lock_existing()) return false;
  const Flock holders_shut_out = shut_out_holders(copy);
  if (!holders_shut_out || last_use_of(copy) != victim.last_use || is_being_staged(copy, true)) return false;
  if (!users_of({copy}).besides_flock_of(copy).empty()) return false;

  const RecordedTree tree{workspace, threads(), [&] {
                            cancellable_.check_cancelled();
                            workspace.show_progress();
                          }};
  tree.remove_files();
  finish_removal(workspace, tree, true);
  return true;
}

}  // namespace datastage
