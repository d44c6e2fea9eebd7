#include "datastage/walk/link_text.hpp"

#include <filesystem>

namespace datastage {
namespace {

std::string relative_text(const std::string& staged_directory, const std::string& staged_target) {
  return std::filesystem::path{"/root" + staged_target}.lexically_relative("/root" + staged_directory);
}

/// Whether every step of `text` is staged and means the same in the copy.
bool works_as_written(const TreeMap& map, const Spot& folder, std::string_view text, const Resolved& target) {
  if (text.starts_with('/')) return false;
  const std::size_t root_size = map.innermost(folder).staged.size();
  Spot spot{folder.operand, folder.staged};
  bool may_be_past_a_link = false;
  for (const std::string_view name : split(text, "/")) {
    if (name == "..") {
      if (spot.staged.size() == root_size || may_be_past_a_link) return false;
      spot.staged.resize(parent_of(spot.staged).size());
    } else if (name != ".") {
      spot.staged = joined(spot.staged, name);
      may_be_past_a_link = target.links_crossed > 0;
      if (target.status && !map.reaches(spot, true)) return false;
    }
  }
  return true;
}

}  // namespace

std::optional<std::string> text_within_tree(Source& source, const TreeMap& map, const Spot& folder,
                                            const std::string& text, const Resolved& target) {
  auto staged = map.staged_path(folder, target);
  if (!staged) return std::nullopt;
  if (works_as_written(map, folder, text, target)) return text;

  // A link to a link still names that link, as "libz.so -> /lib/libz.so.1" should.
  if (const std::string_view name = name_of(text); target.links_crossed > 0 && is_proper_name(name)) {
    const Resolved parent = resolve(source, map.real_path(folder), text.substr(0, text.size() - name.size()));
    if (auto named = map.staged_path(folder, {joined(parent.path, name), target.status})) staged = named;
  }
  return relative_text(folder.staged, *staged);
}

}  // namespace datastage
