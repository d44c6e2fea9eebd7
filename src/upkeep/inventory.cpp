#include "datastage/upkeep/inventory.hpp"

#include <fmt/core.h>

#include <array>

#include "datastage/cache/users.hpp"
#include "datastage/sys/table.hpp"

namespace datastage {
namespace {

std::string describe_sources(const CopySources& sources) {
  if (sources.first.empty()) return "unknown";
  const std::string more = sources.count > 1 ? fmt::format(" and {} more", sources.count - 1) : "";
  return escaped(sources.first.front()) + more + (sources.is_share ? " (split)" : "");
}

}  // namespace

std::string_view name_of(Condition condition) {
  constexpr std::array names{"whole", "changed", "incomplete", "staging", "unreadable"};
  return names.at(static_cast<std::size_t>(condition));
}

void ListedCopy::pack_into(std::string& out) const {
  pack(out, path, sources.encode(), condition, content, files, bytes, last_use_seconds, users.size());
  for (const std::string& user : users) pack(out, user);
}

void ListedCopy::unpack_from(Unpacker& unpack) {
  std::string_view encoded_sources;
  std::size_t user_count = 0;
  unpack(path, encoded_sources, condition, content, files, bytes, last_use_seconds, user_count);
  sources = CopySources::decode(encoded_sources);
  users.resize(user_count);
  for (std::string& user : users) unpack(user);
}

std::vector<ListedCopy> join_copies(const std::vector<ListedCopy>& copies) {
  using Key = std::tuple<std::string, Condition, std::string, Digest, bool>;
  std::map<Key, ListedCopy> by_key;
  for (const ListedCopy& copy : copies) {
    const Digest version = copy.sources.is_share || copy.condition != Condition::whole ? 0 : copy.content;
    const Key key{copy.path, copy.condition, copy.sources.encode(), version, copy.users.empty()};
    const auto [found, is_new] = by_key.try_emplace(key, copy);
    if (is_new) continue;
    ListedCopy& all = found->second;
    all.files = std::max(all.files, copy.files);
    all.bytes = std::max(all.bytes, copy.bytes);
    all.last_use_seconds = std::max(all.last_use_seconds, copy.last_use_seconds);
    all.hosts.insert(all.hosts.end(), copy.hosts.begin(), copy.hosts.end());
    for (const std::string& user : copy.users) {
      if (std::ranges::count(all.users, user) == 0) all.users.push_back(user);
    }
  }
  std::vector<ListedCopy> joined_copies;
  for (auto& [key, copy] : by_key) joined_copies.push_back(std::move(copy));
  return joined_copies;
}

std::string inventory_table(const Inventory& inventory) {
  if (inventory.copies.empty()) {
    return fmt::format("no copies in {} on {}\n", quote(inventory.directory), format_hosts(inventory.hosts));
  }
  std::vector<TableRow> rows{{"COPY", "SOURCE", "SIZE", "LAST USE", "STATE", "NODES", "IN USE BY"}};
  for (const ListedCopy& copy : inventory.copies) {
    rows.push_back({escaped(copy.path), describe_sources(copy.sources), format_size(copy.bytes),
                    format_minute(copy.last_use_seconds), std::string{name_of(copy.condition)},
                    format_hosts(copy.hosts), format_users(copy.users)});
  }
  return format_table(rows);
}

}  // namespace datastage
