#include "datastage/rules/selection.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <span>

#include "datastage/sys/path.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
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
      if (++pattern == patterns.size()) return true;
      after_wildcard = pattern;
      retried_name = name;
    } else if (pattern < patterns.size() && fnmatch(patterns[pattern].c_str(), names[name].c_str(), 0) == 0) {
      ++pattern;
      ++name;
    } else if (after_wildcard) {
      pattern = *after_wildcard;
      name = ++retried_name;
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

std::vector<std::string_view> listed_names(std::string_view list) {
  if (list.find(nul) != std::string_view::npos) return split(list, nul);
  if (list.starts_with(byte_order_mark)) list.remove_prefix(byte_order_mark.size());
  std::vector<std::string_view> names = split(list, "\r\n");
  std::ranges::transform(names, names.begin(), trimmed);
  std::erase(names, "");
  return names;
}

Selection::Selection(const std::vector<std::string>& exclude_globs, std::optional<std::string> listed)
    : list_{std::move(listed)} {
  for (const std::string& typed : exclude_globs) {
    const std::string_view text = trimmed(typed);
    std::vector<std::string> names = names_in(text);
    if (names.empty()) continue;
    if (!text.starts_with('/') && !text.starts_with("./")) names.emplace(names.begin(), any_depth);
    globs_.push_back({std::string{text}, std::move(names)});
  }
  if (list_) sorted_ = split(*list_, nul);
  std::ranges::sort(sorted_);
  if (list_ && std::ranges::binary_search(sorted_, "/")) list_.reset();  // The operand itself is listed.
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

bool Selection::covers(std::string_view path) const {
  for (; list_ && !path.empty(); path = parent_of(path)) {
    if (std::ranges::binary_search(sorted_, path)) return true;
  }
  return !list_;
}

std::vector<std::string_view> Selection::listed_in(std::string_view directory) const {
  const std::string prefix = joined(directory, "");
  std::vector<std::string_view> names;
  for (auto at = std::ranges::lower_bound(sorted_, prefix); at != sorted_.end() && at->starts_with(prefix);
       ++at) {
    const std::string_view rest = at->substr(prefix.size());
    names.push_back(rest.substr(0, rest.find('/')));
  }
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

bool Selection::leads_to_choice(std::string_view path) const {
  const std::string prefix = joined(path, "");
  const auto inside = std::ranges::lower_bound(sorted_, prefix);
  return covers(path) || (inside != sorted_.end() && inside->starts_with(prefix));
}

}  // namespace datastage
