#include "datastage/walk/task.hpp"

namespace datastage {
namespace {

void for_each_task(std::string_view tasks, const auto& visit) {
  for (Unpacker unpack{tasks}; !unpack.empty();) {
    Task::Header header;
    std::string_view body;
    unpack(header, body);
    visit(header, body);
  }
}

/// Who runs a task when it is the turn of `walker`.
std::size_t receiver_of(const Task::Header& task, std::size_t walker, const Walkers& walkers) {
  switch (task.type) {
    case Task::Type::uncovered_names:
    case Task::Type::deferred_links: return walkers.leader_of(walker);
    case Task::Type::seems_empty: return walkers.neighbour_of(task.sender);
    case Task::Type::operands:
    case Task::Type::names: break;
  }
  return walker;
}

}  // namespace

Task::Task(Type type, std::size_t sender)
    : header{.type = type, .sender = static_cast<std::uint32_t>(sender)} {}

Task::Task(Type type, std::size_t sender, const WalkPath& directory) : Task{type, sender} {
  directory.pack_into(body);
  bytes_per_entry += directory.staged.size();
}

void Task::add(std::string_view item) {
  pack(body, item);
  ++header.items;
}

std::uint32_t Task::new_entries() const {
  const bool is_second_look = header.type == Type::deferred_links || header.type == Type::seems_empty;
  return is_second_look ? 0 : header.items;
}

std::vector<std::string> deal_tasks(std::string_view tasks, const Walkers& walkers,
                                    std::size_t first_walker) {
  std::uint64_t total = 0;
  for_each_task(tasks, [&](const Task::Header& header, std::string_view /*body*/) { total += header.items; });

  std::vector<std::string> by_walker(walkers.size());
  std::uint64_t dealt = 0;
  for_each_task(tasks, [&](const Task::Header& header, std::string_view body) {
    const std::size_t walker = (first_walker + dealt * walkers.size() / total) % walkers.size();
    pack(by_walker[receiver_of(header, walker, walkers)], header, body);
    dealt += header.items;
  });
  return by_walker;
}

std::vector<DealtTask> unpack_tasks(std::string_view tasks) {
  std::vector<DealtTask> dealt;
  for_each_task(tasks, [&](const Task::Header& header, std::string_view body) {
    DealtTask& task = dealt.emplace_back(DealtTask{.type = header.type});
    Unpacker unpack{body};
    if (header.type != Task::Type::operands) task.directory.unpack_from(unpack);
    task.items.resize(header.items);
    for (std::string_view& item : task.items) unpack(item);
  });
  return dealt;
}

}  // namespace datastage
