#include "datastage/rules/bundles.hpp"

#include <boost/pending/disjoint_sets.hpp>

#include <algorithm>
#include <cctype>
#include <map>
#include <numeric>
#include <optional>
#include <unordered_map>

#include "datastage/sys/path.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

using MemberSets = boost::disjoint_sets_with_storage<>;
using LinkTexts = std::map<std::string_view, std::string_view>;

/// As many as Linux follows in one lookup.
constexpr int most_links_followed = 40;

/// Letters, or a short word with one digit, such as "h5", "mp4" or "hdf5".
bool is_extension(std::string_view suffix) {
  const auto letters = std::ranges::count_if(suffix, [](unsigned char sign) { return std::isalpha(sign); });
  const auto digits = std::ranges::count_if(suffix, [](unsigned char sign) { return std::isdigit(sign); });
  if (letters == 0 || letters + digits != std::ssize(suffix)) return false;
  return digits == 0 || (digits == 1 && suffix.size() <= 4);
}

/// Where `text` leads from `directory`, through the links of the tree, but without following one at its end.
/// Nothing if it leaves the tree.
std::optional<std::string> lead_from(std::string directory, std::string_view text, const LinkTexts& links) {
  std::string rest{text};
  for (int followed = 0; !rest.starts_with('/') && followed < most_links_followed;) {
    const std::size_t slash = rest.find('/');
    const std::string name = rest.substr(0, slash);
    rest.erase(0, rest.find_first_not_of('/', slash));
    if (name == ".." && directory.empty()) break;
    if (name == "..") directory.resize(parent_of(directory).size());
    if (is_proper_name(name)) directory = joined(directory, name);
    if (rest.empty()) return directory;
    if (const auto link = links.find(directory); link != links.end()) {
      rest = joined(link->second, rest);
      directory.resize(parent_of(directory).size());
      ++followed;
    }
  }
  return std::nullopt;
}

/// Joins those of `indices` that have the same key.
void join_alike(MemberSets& sets, std::vector<std::uint32_t> indices, std::span<const BundleMember> members,
                std::uint64_t BundleMember::*key) {
  std::ranges::sort(indices, {}, [&](std::uint32_t index) { return members[index].*key; });
  for (std::size_t at = 1; at < indices.size(); ++at) {
    if (members[indices[at]].*key == members[indices[at - 1]].*key)
      sets.union_set(indices[at], indices[at - 1]);
  }
}

/// Returns the links that lead to no member, but to a place in the tree.
std::vector<std::uint32_t> join_links(MemberSets& sets, std::span<const BundleMember> members,
                                      std::span<const SymbolicLink> links) {
  LinkTexts texts;
  for (const SymbolicLink& link : links) texts.emplace(link.path, link.text);
  std::unordered_multimap<Digest, std::uint32_t> by_target;
  for (const SymbolicLink& link : links) {
    const auto target = lead_from(std::string{parent_of(link.path)}, link.text, texts);
    if (target) by_target.emplace(digest_of(*target), link.member);
  }
  for (std::uint32_t index = 0; index < members.size() && !by_target.empty(); ++index) {
    while (const auto link = by_target.extract(members[index].path)) sets.union_set(link.mapped(), index);
  }
  std::vector<std::uint32_t> others;
  for (const auto& [target, member] : by_target) others.push_back(member);
  return others;
}

}  // namespace

std::string_view stem_of(std::string_view path) {
  while (true) {
    const std::string_view name = name_of(path);
    const std::size_t dot = name.rfind('.');
    if (dot == 0 || dot == std::string_view::npos || !is_extension(name.substr(dot + 1))) return path;
    path.remove_suffix(name.size() - dot);
  }
}

Bundles find_bundles(std::span<const BundleMember> members, std::span<const SymbolicLink> links) {
  const auto indices_where = [&](const auto& holds) {
    std::vector<std::uint32_t> indices;
    for (std::uint32_t index = 0; index < members.size(); ++index) {
      if (holds(index)) indices.push_back(index);
    }
    return indices;
  };
  MemberSets sets{members.size()};
  join_alike(sets, indices_where([&](std::uint32_t index) { return members[index].link_group != 0; }),
             members, &BundleMember::link_group);
  const std::vector<std::uint32_t> directory_links = join_links(sets, members, links);

  // Stems come last, so that a common "x.json" does not take "x.bin" along.
  std::vector<bool> is_common(members.size());
  for (const std::uint32_t index : directory_links) is_common[sets.find_set(index)] = true;
  for (std::uint32_t index = 0; index < members.size(); ++index) {
    if (members[index].is_common) is_common[sets.find_set(index)] = true;
  }
  const auto dealt = indices_where([&](std::uint32_t index) { return !is_common[sets.find_set(index)]; });
  join_alike(sets, dealt, members, &BundleMember::stem);

  Bundles bundles{.of_member = std::vector(members.size(), Bundles::common)};
  for (const std::uint32_t index : dealt) {
    std::uint32_t& number = bundles.of_member[sets.find_set(index)];
    if (number == Bundles::common) {
      number = static_cast<std::uint32_t>(bundles.all.size());
      bundles.all.emplace_back();
    }
    bundles.of_member[index] = number;
    Bundle& bundle = bundles.all[number];
    bundle.name = std::min(bundle.name, members[index].path);
    bundle.bytes += members[index].bytes;
    ++bundle.members;
  }
  return bundles;
}

}  // namespace datastage
