#include "datastage/rules/selection.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "datastage/sys/path.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

constexpr std::string_view nul{"\0", 1};

bool strip_prefix(std::string_view& text, std::string_view prefix) {
  const bool found = text.starts_with(prefix);
  if (found) text.remove_prefix(prefix.size());
  return found;
}

}  // namespace

std::vector<std::string_view> listed_names(std::string_view list) {
  if (list.find(nul) != std::string_view::npos) return split(list, nul);
  strip_prefix(list, "\xEF\xBB\xBF");
  std::vector<std::string_view> names = split(list, "\r\n");
  std::ranges::transform(names, names.begin(), trimmed);
  std::erase(names, "");
  return names;
}

Selection::Selection(const std::vector<std::string>& exclude_globs, std::optional<std::string> listed)
    : list_{std::move(listed)} {
  for (std::string_view text : exclude_globs) {
    Glob glob{.directories_only = text.ends_with('/')};
    glob.anchored = strip_prefix(text, "/") || strip_prefix(text, "./");
    if (strip_prefix(text, "**/")) glob.anchored = false;
    glob.pattern = without_final_slashes(text);
    glob.flags = text.find("**") == std::string_view::npos ? FNM_PATHNAME : 0;
    globs_.push_back(std::move(glob));
  }
  if (list_) sorted_ = split(*list_, nul);
  std::ranges::sort(sorted_);
  if (list_ && std::ranges::binary_search(sorted_, "/")) list_.reset();  // The operand itself is listed.
}

bool Selection::excludes(std::string_view name, std::string_view path, bool is_directory) const {
  if (globs_.empty()) return false;
  const std::string whole = std::string{name}.append(path);
  return std::ranges::any_of(globs_, [&](const Glob& glob) {
    if (glob.directories_only && !is_directory) return false;
    for (std::size_t slash = whole.find('/'); slash != std::string::npos;
         slash = whole.find('/', slash + 1)) {
      if (glob.anchored && slash > name.size()) break;
      if (fnmatch(glob.pattern.c_str(), &whole[slash + 1], glob.flags) == 0) return true;
    }
    return false;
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

bool Selection::reaches(std::string_view name, std::string_view path, bool is_directory) const {
  for (std::string_view part = path; !part.empty(); part = parent_of(part)) {
    if (excludes(name, part, is_directory || part != path)) return false;
  }
  const std::string prefix = joined(path, "");
  const auto inside = std::ranges::lower_bound(sorted_, prefix);
  return covers(path) || (inside != sorted_.end() && inside->starts_with(prefix));
}

}  // namespace datastage
