#include "datastage/stage/obstacles.hpp"

#include <fmt/core.h>

#include <set>

namespace datastage {

std::vector<std::string_view> Obstacles::of_this_lane() const {
  std::vector<std::string_view> paths;
  for (std::uint32_t index = 0; index < staging_.entries().owned(); ++index) {
    const Entry& entry = staging_.entries()[index];
    if (staging_.holdings.found[index].is_in_the_way_of(entry)) paths.push_back(entry.path());
  }
  return paths;
}

void Obstacles::account_for(std::vector<Leftover>& leftovers) {
  mark_parts(leftovers);
  std::string mine;
  for (const Leftover& leftover : leftovers) {
    if (leftover.is_in_the_way) pack(mine, leftover.path, leftover.found);
  }
  for (const std::string& part : staging_.job.cluster().node_comm->all_gather(mine)) {
    for (Unpacker unpack{part}; !unpack.empty();) {
      std::string path;
      unpack(path);
      unpack(parts_[path]);
    }
  }
  staging_.job.step([&] {
    TreeCursor published = staging_.workspace.published();
    for (const std::string_view path : of_this_lane()) require_only_leftovers(path, published);
  });
}

void Obstacles::mark_parts(std::vector<Leftover>& leftovers) const {
  std::string mine;
  for (const std::string_view path : of_this_lane()) pack(mine, path);
  const std::vector<std::string> by_lane = staging_.job.cluster().node_comm->all_gather(mine);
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
  const auto stranger = find_stranger(published.at(path), path);
  if (!stranger) return;
  const std::string shown = staging_.shown(path);
  if (published.status(path).value_or(Status{}).kind != Kind::directory) {
    throw Error{Exit::usage, fmt::format("cannot overwrite the non-directory {} with a directory", shown)};
  }
  std::string message = fmt::format("cannot overwrite the directory {} with a non-directory", shown);
  if (*stranger != path) {
    message += fmt::format(": it holds {}, which datastage did not leave there", staging_.shown(*stranger));
  }
  throw Error{Exit::usage, message};
}

std::optional<std::string> Obstacles::find_stranger(const Place& place, std::string_view path) const {
  std::optional<std::string> stranger;
  const auto check = [&](const Place& /*inner*/, std::string_view below_place, const Status& status) {
    const std::string inner = std::string{path}.append(below_place);
    const auto known = parts_.find(inner);
    if (!stranger && (known == parts_.end() || !is_as_before(status, known->second))) stranger = inner;
  };
  visit_tree(place, staging_.workspace.if_closed(), check);
  return stranger;
}

}  // namespace datastage
