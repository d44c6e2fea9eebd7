#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "datastage/walk/tree_map.hpp"
#include "datastage/walk/walkers.hpp"

namespace datastage {

/// A few lookups that one walker offers, and that rank 0 deals to another. Each lookup is an *item*.
struct Task {
  enum class Type : std::uint8_t {
    operands,         ///< Rows of the OperandTable. For any walker.
    names,            ///< Covered names in the directory. For any walker.
    uncovered_names,  ///< Names that only lead to listed paths. For a leader, which holds the list.
    deferred_links,   ///< Names of links that cannot be inspected without the list. For a leader.
    seems_empty,      ///< The host that found the directory empty. For a walker on another node.
  };

  /// What rank 0 needs in order to deal it.
  struct Header {
    Type type = Type::names;
    std::uint32_t items = 0;
    std::uint32_t sender = 0;  ///< A walker.
  };

  Task(Type type, std::size_t sender);
  Task(Type type, std::size_t sender, const WalkPath& directory);

  void add(std::string_view item);
  /// About the bytes of the entries that it will yield, or its own if they are more.
  [[nodiscard]] std::uint64_t weight_bytes() const { return body.size() + header.items * bytes_per_entry; }
  /// How many entries it brings that no other task has brought.
  [[nodiscard]] std::uint32_t new_entries() const;
  void pack_into(std::string& out) const { pack(out, header, body); }

  Header header;
  std::string body;  ///< The directory, unless the items are operands, and then the items.
  std::uint64_t bytes_per_entry = sizeof(Entry);  ///< Less its name.
};

/// A task as the walker has it that it was dealt to.
struct DealtTask {
  Task::Type type = Task::Type::names;
  WalkPath directory;
  std::vector<std::string_view> items;
};

/// Shares out packed tasks, by walker. Each walker gets about as many items, from consecutive tasks, so that
/// few walkers look into the same directory. The first items go to `first_walker`.
[[nodiscard]] std::vector<std::string> deal_tasks(std::string_view tasks, const Walkers& walkers,
                                                  std::size_t first_walker);

/// The items point into `tasks`.
[[nodiscard]] std::vector<DealtTask> unpack_tasks(std::string_view tasks);

}  // namespace datastage
