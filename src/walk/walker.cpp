#include "datastage/walk/walker.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "datastage/sys/assert.hpp"

namespace datastage {
namespace {

/// A step waits this long for its listings. A directory that takes no longer is dealt out in one round.
constexpr std::chrono::milliseconds listing_wait{100};

/// Cuts the items of one listing into tasks, and offers those.
class TaskWriter {
 public:
  TaskWriter(WorkQueue& queue, const Task& empty_task)
      : queue_{queue}, empty_{empty_task}, next_{empty_task} {}

  /// Waits while the queue is full.
  void add(std::string_view item) {
    next_.add(item);
    ++count_;
    // Short tasks spread a small directory over the walkers. Long ones repeat a large one's path less often.
    const std::uint64_t task_items = std::clamp<std::uint64_t>(count_ / 16, 2, 64);
    if (next_.header.items < task_items) return;
    flush();
    queue_.wait_for_room();
  }

  void flush() {
    if (next_.header.items > 0) queue_.offer(std::exchange(next_, empty_));
  }

 private:
  WorkQueue& queue_;
  const Task empty_;
  Task next_;
  std::uint64_t count_ = 0;
};

}  // namespace

Walker::Walker(const Walkers& walkers, Inspector& inspector, const LaneOf& lane_of, std::uint64_t round_bytes)
    : walkers_{walkers},
      inspector_{inspector},
      lane_of_{lane_of},
      number_{walkers.own().value_or(walkers.size())},
      entries_by_lane_(walkers.cluster().node_comm->size()),
      queue_{walkers.threads(), round_bytes} {}

void Walker::start() {
  if (number_ != 0) return;
  const OperandTable& operands = inspector_.operands();
  first_operands_ = std::min(operands.size(), OperandTable::held_by_all);
  if (operands.size() > first_operands_) queue_.start_listing([this] { offer_further_operands(); });
  queue_.for_runs(first_operands_, [&](std::size_t begin, std::size_t end) {
    Discoveries found;
    for (auto index = static_cast<std::uint32_t>(begin); index < end; ++index) {
      inspector_.inspect_operand(operands[index], found);
    }
    keep(std::move(found));
  });
  queue_.wait_for_listings(Clock::now() + listing_wait);
}

void Walker::offer_further_operands() {
  const OperandTable& operands = inspector_.operands();
  TaskWriter writer{queue_, Task{Task::Type::operands, number_}};
  for (std::uint32_t index = first_operands_; index < operands.size(); ++index) {
    writer.add(operands.pack_row(index));
  }
  writer.flush();
}

void Walker::run(std::string_view dealt) {
  ensure(dealt.empty() || number_ < walkers_.size(), "only walkers are dealt tasks");
  const std::vector<DealtTask> tasks = unpack_tasks(dealt);
  if (walkers_.cluster().nodes() > 1) refresh_directories(tasks);

  std::vector<std::pair<const DealtTask*, std::string_view>> lookups;
  for (const DealtTask& task : tasks) {
    for (const std::string_view item : task.items) lookups.emplace_back(&task, item);
  }
  queue_.for_runs(lookups.size(), [&](std::size_t begin, std::size_t end) {
    Discoveries found;
    for (const auto& [task, item] : std::span{lookups}.subspan(begin, end - begin))
      look_up(*task, item, found);
    keep(std::move(found));
  });
  queue_.wait_for_listings(Clock::now() + listing_wait);
}

// Another node may have listed them, and know names that this one has cached as missing.
void Walker::refresh_directories(const std::vector<DealtTask>& tasks) {
  std::set<std::string> real_paths;
  std::vector<const WalkPath*> stale;
  for (const DealtTask& task : tasks) {
    if (task.type == Task::Type::operands) continue;
    if (real_paths.insert(task.directory.real_path()).second) stale.push_back(&task.directory);
  }
  queue_.for_runs(stale.size(), [&](std::size_t begin, std::size_t end) {
    for (std::size_t at = begin; at < end; ++at) inspector_.refresh(*stale[at]);
  });
}

void Walker::look_up(const DealtTask& task, std::string_view item, Discoveries& out) {
  switch (task.type) {
    case Task::Type::operands: return inspector_.inspect_operand(inspector_.operands().unpack_row(item), out);
    case Task::Type::seems_empty: return inspector_.confirm_empty(task.directory, item);
    case Task::Type::uncovered_names: return inspector_.inspect(task.directory, item, false, out);
    case Task::Type::deferred_links: return inspector_.inspect(task.directory, item, true, out);
    case Task::Type::names: try { inspector_.inspect(task.directory, item, true, out);
      } catch (const ListNotHeld&) {
        offer_one(Task::Type::deferred_links, task.directory, item);
      }
  }
}

void Walker::keep(Discoveries found) {
  const std::lock_guard lock{mutex_};
  for_each_entry(found.entries,
                 [&](const Entry& entry) { entries_by_lane_.at(lane_of_(entry)) += entry.bytes(); });
  for (Directory& directory : found.directories) {
    ListedDirectory& listed = directories_.emplace_back(ListedDirectory{std::move(directory)});
    queue_.start_listing([this, &listed] { list(listed); });
  }
}

void Walker::list(ListedDirectory& listed) {
  const WalkPath& directory = listed.directory.path;
  TaskWriter covered{queue_, Task{Task::Type::names, number_, directory}};
  TaskWriter uncovered{queue_, Task{Task::Type::uncovered_names, number_, directory}};
  listed.listing = inspector_.list(directory, [&](std::string_view name, bool is_covered) {
    TaskWriter& writer = is_covered ? covered : uncovered;
    writer.add(name);
  });
  covered.flush();
  uncovered.flush();
  if (listed.listing.is_empty && walkers_.cluster().nodes() > 1) {
    offer_one(Task::Type::seems_empty, directory, inspector_.host());
  }
}

void Walker::offer_one(Task::Type type, const WalkPath& directory, std::string_view item) {
  Task task{type, number_, directory};
  task.add(item);
  queue_.offer(std::move(task));
}

void Walker::find_changes(Problems& changes) {
  walkers_.threads().for_each(directories_.size(), [&](std::size_t index) {
    const auto& [directory, listing] = directories_[index];
    if (!inspector_.has_changed(directory, listing)) return;
    changes.add(fmt::format("{} keeps changing while it is listed; stage it once it is complete",
                            quote(inspector_.location_of(directory.path))));
  });
}

WorkQueue::Backlog Walker::backlog() const {
  WorkQueue::Backlog backlog = queue_.backlog();
  backlog.entries += first_operands_;
  return backlog;
}

bool Walker::has_entries() const { return !std::ranges::all_of(entries_by_lane_, &std::string::empty); }

std::vector<std::string> Walker::take_entries() {
  return std::exchange(entries_by_lane_, std::vector<std::string>(entries_by_lane_.size()));
}

}  // namespace datastage
