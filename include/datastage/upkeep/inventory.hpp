#pragma once

#include <map>

#include "datastage/cache/copies.hpp"

// What --status finds, and how it is shown. Nothing here touches a file.

namespace datastage {

enum class Condition : std::uint8_t { whole, changed, incomplete, staging, unreadable };

[[nodiscard]] std::string_view name_of(Condition condition);

/// A copy on one node, or on several that have it alike.
struct ListedCopy {
  std::string path;
  CopySources sources;
  Condition condition = Condition::whole;
  Digest content = 0;  ///< As in Stock.
  std::uint64_t files = 0;
  std::uint64_t bytes = 0;
  std::int64_t last_use_seconds = 0;
  std::vector<std::string> users;
  std::vector<std::string> hosts;

  void pack_into(std::string& out) const;
  void unpack_from(Unpacker& unpack);
};

struct Inventory {
  std::string directory;
  std::vector<std::string> hosts;
  std::map<std::string, std::uint64_t> free_bytes;  ///< By host, where the directory exists and has a limit.
  std::vector<ListedCopy> copies;
};

/// Joins the nodes' copies that differ only in size, last use and users' names, and keeps the largest size
/// and the latest use. The result is sorted by path.
[[nodiscard]] std::vector<ListedCopy> join_copies(const std::vector<ListedCopy>& copies);

[[nodiscard]] std::string inventory_table(const Inventory& inventory);

inline constexpr std::string_view inventory_format = "datastage-status";
[[nodiscard]] std::string inventory_json(const Inventory& inventory);

}  // namespace datastage
