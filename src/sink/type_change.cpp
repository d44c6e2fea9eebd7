#include "datastage/sink/type_change.hpp"

#include <fmt/core.h>

namespace datastage {

void TypeChanges::require_harmless(const Entry& entry, const Status& found, bool is_operand) {
  const Target& target = workspace_.target();
  const auto refuse = [&](std::string_view what, std::string_view with) {
    return Error{Exit::usage, fmt::format("cannot overwrite the {} {} with a {}", what,
                                          quote(target.shown_path(entry.path())), with)};
  };
  const bool is_directory = found.kind == Kind::directory;
  if (is_directory == (entry.kind == Kind::directory) || found.kind == Kind::link) return;
  if (is_operand && !was_staged(entry.path(), found)) {
    throw is_directory ? refuse("directory", "non-directory") : refuse("non-directory", "directory");
  }
  if (!is_directory) return;
  TreeCursor published = workspace_.published();
  if (const auto foreign = find_foreign(std::string{entry.path()}, published)) {
    throw refuse("directory", fmt::format("non-directory: it holds {}, which no run is known to have staged",
                                          quote(target.shown_path(*foreign))));
  }
}

bool TypeChanges::was_staged(std::string_view path, const Status& found) {
  std::call_once(loaded_, [&] {
    record_.for_each_listed([&](const Listed& listed) { staged_.push_back(listed); });
    std::ranges::sort(staged_, {}, &Listed::path);
  });
  const auto listed = std::ranges::lower_bound(staged_, path, {}, &Listed::path);
  return listed != staged_.end() && listed->path == path && listed->describes(found);
}

std::optional<std::string> TypeChanges::find_foreign(const std::string& path, TreeCursor& published) {
  const File directory = published.open(path, O_PATH);
  for (const std::string& name : directory.names()) {
    const std::string inner = joined(path, name);
    const Activity activity{"list", directory.path()};
    const auto found = directory.status_of(name);
    if (found && found->kind != Kind::directory && !was_staged(inner, *found)) return inner;
    if (!found || found->kind != Kind::directory) continue;
    if (auto foreign = find_foreign(inner, published)) return foreign;
  }
  return std::nullopt;
}

}  // namespace datastage
