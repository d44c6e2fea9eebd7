#include "datastage/rules/selection.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <numeric>
#include <span>

#include "datastage/model/operand_table.hpp"
#include "datastage/sys/path.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

constexpr std::string_view any_depth = "**";

std::vector<std::string> names_in(std::string_view path) {
  std::vector<std::string> names;
  for (const std::string_view name : split(path, "/")) {
    if (name != ".") names.emplace_back(name);
  }
  return names;
}

/// A "**" stands for any number of names, but at the end for at least one: "a/**" leaves "a" itself.
bool names_match(std::span<const std::string> patterns, std::span<const std::string> names) {
  std::size_t pattern = 0;
  std::size_t name = 0;
  // After a mismatch, only the latest "**" needs to take another name: it covers what earlier ones could.
  std::optional<std::size_t> after_wildcard;
  std::size_t retried_name = 0;
  while (name < names.size()) {
    if (pattern < patterns.size() && patterns[pattern] == any_depth) {
      ++pattern;
      if (pattern == patterns.size()) return true;
      after_wildcard = pattern;
      retried_name = name;
    } else if (pattern < patterns.size() && fnmatch(patterns[pattern].c_str(), names[name].c_str(), 0) == 0) {
      ++pattern;
      ++name;
    } else if (after_wildcard) {
      pattern = *after_wildcard;
      ++retried_name;
      name = retried_name;
    } else {
      return false;
    }
  }
  return pattern == patterns.size();
}

}  // namespace

void check_glob(std::string_view glob) {
  for (const std::string& name : names_in(trimmed(glob))) {
    if (name == any_depth || name.find(any_depth) == std::string::npos) continue;
    throw Error{
        Exit::usage,
        fmt::format("--exclude {}: ** must stand alone between slashes. Write 'logs/**/*.txt' for what "
                    "rsync calls 'logs/**.txt'",
                    quote(glob))};
  }
}

Selection::Selection(const std::vector<std::string>& exclude_globs) {
  for (const std::string& typed : exclude_globs) {
    const std::string_view text = trimmed(typed);
    std::vector<std::string> names = names_in(text);
    if (names.empty()) continue;
    const bool is_anchored = text.starts_with('/') || text.starts_with("./");
    if (!is_anchored) names.emplace(names.begin(), any_depth);
    globs_.push_back({std::string{text}, std::move(names)});
  }
}

bool Selection::excludes(const Operand& operand, std::string_view path, bool is_directory) const {
  if (globs_.empty()) return false;
  const std::vector<std::string> with_operand = names_in(operand.name + std::string{path});
  const auto names = std::span{with_operand}.subspan(operand.name.empty() ? 0 : 1);
  return std::ranges::any_of(globs_, [&](const Glob& glob) {
    if (glob.text.ends_with('/') && !is_directory) return false;
    if (names_match(glob.names, with_operand) || names_match(glob.names, names)) return true;
    const auto after_source = below(operand.typed, glob.text);
    return after_source && names_match(names_in(*after_source), names);
  });
}

void Selection::set_list(PathList listed) {
  has_list_ = true;
  listed_ = std::move(listed);
  sorted_.resize(listed_.size());
  std::iota(sorted_.begin(), sorted_.end(), 0);
  const auto key = [&](std::uint32_t index) {
    return std::pair{listed_.parent_id(index), listed_.name(index)};
  };
  std::ranges::sort(sorted_, {}, key);
  const auto are_equal = [&](std::uint32_t left, std::uint32_t right) { return key(left) == key(right); };
  sorted_.erase(std::unique(sorted_.begin(), sorted_.end(), are_equal), sorted_.end());
}

void Selection::drop_list() {
  has_list_ = true;
  listed_ = PathList{};
  sorted_ = std::vector<std::uint32_t>{};
}

void Selection::require_list() const {
  if (sorted_.empty()) throw ListNotHeld{};
}

std::span<const std::uint32_t> Selection::children_of(std::string_view parent) const {
  const auto known = listed_.parent_ids().find(parent);
  if (known == listed_.parent_ids().end()) return {};
  const auto parent_id = [&](std::uint32_t index) { return listed_.parent_id(index); };
  return {std::ranges::lower_bound(sorted_, known->second, {}, parent_id),
          std::ranges::upper_bound(sorted_, known->second, {}, parent_id)};
}

bool Selection::is_listed(std::string_view path) const {
  const SplitPath parts = split_path(path);
  const auto name = [&](std::uint32_t index) { return listed_.name(index); };
  return std::ranges::binary_search(children_of(parts.parent), parts.name, {}, name);
}

bool Selection::covers(std::string_view path) const {
  if (!has_list_) return true;
  require_list();
  for (; !path.empty(); path = parent_of(path)) {
    if (is_listed(path)) return true;
  }
  return false;
}

bool Selection::leads_to_covered(std::string_view path) const {
  if (covers(path)) return true;
  const std::string prefix = joined(path, "");
  const auto inside = listed_.parent_ids().lower_bound(prefix);
  return inside != listed_.parent_ids().end() && inside->first.starts_with(prefix);
}

void Selection::for_each_listed_in(std::string_view directory,
                                   const std::function<void(std::string_view, bool)>& visit) const {
  require_list();
  const std::string prefix = joined(directory, "");
  for (const std::uint32_t index : children_of(prefix)) visit(listed_.name(index), true);

  // The parents at and below one subdirectory are neighbours in their sorted order.
  const PathList::ParentIds& parents = listed_.parent_ids();
  std::string_view previous;
  for (auto at = parents.upper_bound(prefix); at != parents.end() && at->first.starts_with(prefix); ++at) {
    const std::string_view parent = at->first;
    const std::string_view subdirectory = parent.substr(0, parent.find('/', prefix.size()));
    if (subdirectory != previous && !is_listed(subdirectory)) visit(name_of(subdirectory), false);
    previous = subdirectory;
  }
}

}  // namespace datastage
