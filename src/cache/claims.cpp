#include "datastage/cache/claims.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <ctime>
#include <random>

#include "datastage/cache/copies.hpp"

namespace datastage {
namespace {

std::optional<Room> claim_of(const Target& state) try {
  const std::string text =
      File::working_directory(Exit::destination).read_link(joined(state.state, state_name::claim));
  const std::vector<std::string_view> numbers = split(text, " ");
  if (numbers.size() != 2) return std::nullopt;
  return Room{parse_number(numbers[0]).value_or(0), parse_number(numbers[1]).value_or(0)};
} catch (const Error& error) {
  if (error.code() != ENOENT) throw;
  return std::nullopt;
}

void refuse_to_wait_for_stalled(const std::vector<Target>& states, Seconds timeout) {
  for (const Target& state : states) {
    const auto progress = progress_of_run_at(state);
    if (!progress || static_cast<double>(std::time(nullptr) - progress->seconds) <= timeout.count()) continue;
    throw Error{
        Exit::transport,
        fmt::format("cannot make room while the datastage run into {} has made no progress for {:g} s",
                    quote(state.shown), timeout.count())};
  }
}

}  // namespace

// A short link takes no block of the disk.
void place_claim(const Workspace& workspace, Room total) {
  const std::string text = fmt::format("{} {}", total.bytes, total.inodes);
  remove_entry({workspace.state(), state_name::claim}, Kind::link);
  const std::int64_t result = workspace.state().attempt(
      "create", state_name::claim, [&](int at) { return symlinkat(text.c_str(), at, state_name::claim); });
  if (result != -EEXIST) workspace.state().checked(result, "create", state_name::claim);
}

Room unfilled_claims(const std::vector<Target>& states) {
  Room unfilled;
  for (const Target& state : states) {
    const auto claim = claim_of(state);
    if (!claim || !progress_of_run_at(state)) continue;
    const Room filled =
        room_taken_in_state(state, state_name::partial).plus(room_taken_in_state(state, state_name::salvage));
    // A run drops its claim before it moves anything out of its partial tree.
    if (claim_of(state)) unfilled = unfilled.plus(claim->less(filled));
  }
  return unfilled;
}

Turn::Turn(const Target& own, const std::function<std::vector<Target>()>& find_others, Seconds timeout,
           const ThreadPool& cancellable) {
  std::minstd_rand jitter{std::random_device{}()};
  for (const auto start = Clock::now();; cancellable.check_cancelled()) {
    std::vector<Target> states = find_others();
    std::erase_if(states, [](const Target& state) { return !progress_of_run_at(state); });
    if (since(start) > timeout) refuse_to_wait_for_stalled(states, timeout);
    states.push_back(own);
    if (try_lock(states)) return;
    locks_.clear();
    std::this_thread::sleep_for(std::chrono::milliseconds{5 + jitter() % 50});
  }
}

bool Turn::try_lock(const std::vector<Target>& states) {
  return std::ranges::all_of(states, [&](const Target& state) {
    return static_cast<bool>(locks_.emplace_back(state.state, Flock::Mode::exclusive));
  });
}

}  // namespace datastage
