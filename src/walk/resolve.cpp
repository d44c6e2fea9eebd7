#include "datastage/walk/resolve.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "datastage/sys/error.hpp"
#include "datastage/sys/path.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

constexpr std::size_t most_links_crossed = 40;  // As in Linux.

Error link_cycle(const std::vector<std::string>& links) {
  std::string cycle = quote(links.front());
  for (auto link = links.begin() + 1; link != links.end(); ++link) {
    cycle += " -> " + quote(*link);
    if (std::find(links.begin(), link, *link) != link) break;
  }
  return {Exit::source, fmt::format("cycle of symbolic links: {}", cycle), ELOOP};
}

}  // namespace

Resolved resolve(Source& source, std::string_view directory, std::string_view text) {
  std::string path{without_final_slashes(directory)};
  std::vector<std::string> ahead;  // Last first.
  const auto turn_to = [&](std::string_view target) {
    if (target.starts_with('/')) path.clear();
    if (target.ends_with('/')) ahead.emplace_back(".");
    const auto names = split(target, "/");
    ahead.insert(ahead.end(), names.rbegin(), names.rend());
  };

  std::vector<std::string> links;
  std::optional<Status> status;
  bool exists = true;
  bool through_file = false;
  bool stops_midway = false;
  for (turn_to(text); !ahead.empty();) {
    const std::string name = std::move(ahead.back());
    ahead.pop_back();
    through_file |= status && status->kind != Kind::directory;
    exists &= !through_file;
    stops_midway |= !exists && !is_proper_name(name);
    if (name == ".") continue;
    path = name == ".." ? std::string{parent_of(path)} : joined(path, name);
    status.reset();
    if (exists && name != "..") exists = (status = source.status_if_present(path)).has_value();
    if (status && status->kind == Kind::link) {
      const std::string link = std::exchange(path, std::string{parent_of(path)});
      links.push_back(source.prefix() + link);
      if (links.size() > most_links_crossed) throw link_cycle(links);
      status.reset();
      turn_to(source.read_link(link));
    }
  }
  if (path.empty()) path = "/";
  if (exists && !status) status = source.status(path);
  return {path, exists ? status : std::nullopt, static_cast<int>(links.size()), through_file, stops_midway};
}

}  // namespace datastage
