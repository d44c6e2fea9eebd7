#include "datastage/stage/obstacles.hpp"

#include <fmt/core.h>

#include <set>

namespace datastage {

std::vector<std::string_view> Obstacles::of_this_lane() const {
  std::vector<std::string_view> paths;
  for (std::uint32_t index = 0; index < store_.entries().owned(); ++index) {
    const Entry& entry = store_.entries()[index];
    if (store_.found[index].is_in_the_way_of(entry)) paths.push_back(entry.path());
  }
  return paths;
}

void Obstacles::account_for(std::vector<Leftover>& leftovers) {
  mark_parts(leftovers);
  std::string mine;
  for (const Leftover& leftover : leftovers) {
    if (leftover.is_in_the_way) pack(mine, leftover.path, leftover.found);
  }
  for (const std::string& part : job_.cluster().node_comm->all_gather(mine)) {
    for (Unpacker unpack{part}; !unpack.empty();) {
      std::string path;
      unpack(path);
      unpack(parts_[path]);
    }
  }
  job_.step([&] {
    TreeCursor published = store_.workspace().published();
    for (const std::string_view path : of_this_lane()) require_only_leftovers(path, published);
  });
}

void Obstacles::mark_parts(std::vector<Leftover>& leftovers) const {
  std::string mine;
  for (const std::string_view path : of_this_lane()) pack(mine, path);
  const std::vector<std::string> by_lane = job_.cluster().node_comm->all_gather(mine);
  const std::vector<std::string_view> paths = unpack_texts(by_lane);
  const std::set<std::string_view> obstacles{paths.begin(), paths.end()};
  if (obstacles.empty()) return;
  for (Leftover& leftover : leftovers) {
    std::string_view above = leftover.path;
    while (!above.empty() && !obstacles.contains(above)) above = parent_of(above);
    leftover.is_in_the_way = obstacles.contains(above);
    leftover.is_overwritten = obstacles.contains(leftover.path);
  }
}

void Obstacles::require_only_leftovers(std::string_view path, TreeCursor& published) const {
  const auto other = find_non_leftover(published.at(path), path);
  if (!other) return;
  const std::string shown = store_.shown(path);
  if (published.status(path).value_or(Status{}).kind != Kind::directory) {
    throw Error{Exit::usage, fmt::format("cannot overwrite the non-directory {} with a directory", shown)};
  }
  std::string message = fmt::format("cannot overwrite the directory {} with a non-directory", shown);
  if (*other != path) {
    message += fmt::format(": it holds {}, which datastage did not leave there", store_.shown(*other));
  }
  throw Error{Exit::usage, message};
}

std::optional<std::string> Obstacles::find_non_leftover(const Place& place, std::string_view path) const {
  std::optional<std::string> other;
  const auto check = [&](const Place& /*inner*/, std::string_view below_place, const Status& status) {
    const std::string inner = std::string{path}.append(below_place);
    const auto known = parts_.find(inner);
    if (!other && (known == parts_.end() || !is_as_before(status, known->second))) other = inner;
  };
  visit_tree(place, store_.workspace().if_closed(), check);
  return other;
}

}  // namespace datastage
