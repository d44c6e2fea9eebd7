#include "datastage/cache/users.hpp"

#include <fmt/core.h>
#include <sys/file.h>

#include "datastage/cache/copies.hpp"
#include "datastage/cache/processes.hpp"
#include "datastage/cache/recorded_tree.hpp"
#include "datastage/sys/table.hpp"

namespace datastage {
namespace {

std::optional<std::string> flock_holder_of(const Target& copy) {
  if (shut_out_holders(copy)) return std::nullopt;
  return find_flock_owner(own_status(copy.path).value_or(Status{}))
      .value_or("a process that holds it by flock");
}

}  // namespace

Flock::Flock(const std::string& path, Mode mode) {
  const Kind kind = own_status(path).value_or(Status{}).kind;
  if (kind != Kind::file && kind != Kind::directory) return;
  try {
    file_ = File{path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK, Exit::destination};
  } catch (const Error& error) {
    if (!is_out_of_reach(error.code())) throw;
    return;
  }
  const int operation = (mode == Mode::shared ? LOCK_SH : LOCK_EX) | LOCK_NB;
  is_refused_ = file_.attempt("lock", {}, [&](int file) { return flock(file, operation); }) == -EWOULDBLOCK;
}

Flock shut_out_holders(const Target& copy) {
  constexpr int most_attempts = 4;
  for (int attempts = 1;; ++attempts) {
    Flock lock{copy.path, Flock::Mode::exclusive};
    if (lock || attempts == most_attempts) return lock;
    std::this_thread::sleep_for(std::chrono::milliseconds{2 * attempts});
  }
}

std::vector<Target> states_around(const Target& copy) {
  std::vector<Target> states = find_states_at(copy.path, copy.shown);
  const std::string above{parent_of(copy.path)};
  if (!above.empty()) std::ranges::move(find_states_at(above, above), std::back_inserter(states));
  return states;
}

std::vector<SlurmHold> slurm_holds_around(const std::vector<Target>& copies, const std::string& ignored_job) {
  std::set<SlurmHold> holds;
  for (const Target& copy : copies) {
    for (const Target& state : states_around(copy)) {
      for (SlurmHold& hold : slurm_holds_on(state)) {
        if (hold.job != ignored_job) holds.insert(std::move(hold));
      }
    }
  }
  return {holds.begin(), holds.end()};
}

void Users::look_for_open_files(const std::string& directory) {
  open_files_.merge(find_open_files(directory));
}

std::vector<std::string> Users::jobs_holding(const Target& state) const {
  const std::string doubt =
      ended_.doubt().empty() ? "" : fmt::format(" (unless it has ended: {})", ended_.doubt());
  std::vector<std::string> jobs;
  for (const SlurmHold& hold : slurm_holds_on(state)) {
    if (hold.job != ignored_job_ && !ended_.contains(hold)) jobs.push_back("Slurm job " + hold.job + doubt);
  }
  return jobs;
}

// The top of the tree may also hold state directories and other copies, whose files do not count.
std::optional<std::string> Users::process_reading(const Target& copy) const {
  for (auto at = open_files_.lower_bound(copy.path); at != open_files_.end(); ++at) {
    if (!at->first.starts_with(copy.path)) break;
    const auto rest = below(copy.path, at->first);
    if (!rest) continue;
    const std::string top = copy.path + std::string{rest->substr(0, rest->find('/', 1))};
    const bool is_state = top == state_directory_inside(copy.path) || stem_of_state(name_of(top));
    if (rest->empty() || (!is_state && find_states_at(top, top).empty())) return at->second;
  }
  return std::nullopt;
}

std::vector<std::string> Users::besides_flock_of(const Target& copy) const {
  std::set<std::string> users;
  for (const Target& state : states_around(copy)) {
    std::vector<std::string> holders = jobs_holding(state);
    if (state.path != copy.path) {
      if (const auto holder = flock_holder_of(state)) holders.push_back(*holder);
      if (holders.empty() || !has_recorded_entry(state, joined("", name_of(copy.path)))) continue;
    }
    users.insert(holders.begin(), holders.end());
  }
  if (const auto reader = process_reading(copy)) users.insert(*reader);
  return {users.begin(), users.end()};
}

std::vector<std::string> Users::of(const Target& copy) const {
  std::vector<std::string> users = besides_flock_of(copy);
  const auto holder = flock_holder_of(copy);
  if (holder && std::ranges::count(users, *holder) == 0) users.push_back(*holder);
  return users;
}

std::string format_users(const std::vector<std::string>& users) {
  constexpr std::size_t most_named = 3;
  if (users.size() <= most_named) return format_list(users, ", ");
  return fmt::format("{} and {} more", format_list({users.begin(), users.begin() + most_named}, ", "),
                     users.size() - most_named);
}

}  // namespace datastage
