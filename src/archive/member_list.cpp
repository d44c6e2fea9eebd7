#include "datastage/archive/member_list.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <climits>
#include <utility>
#include <vector>

#include "datastage/sys/assert.hpp"
#include "datastage/sys/path.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// As many as Linux follows in one path.
constexpr int most_links_in_member = 40;

Error unfit_member(std::string_view why) { return {Exit::source, std::string{why}}; }

/// As tar does, it counts "." as a component and drops leading slashes.
std::optional<std::string> stripped_path(std::string_view spelled, std::uint32_t components) {
  const std::vector<std::string_view> names = split(spelled, "/");
  if (std::ranges::count(names, "..") > 0) throw unfit_member("would land outside DEST by its '..'");
  if (components > 0 && names.size() <= components) return std::nullopt;

  std::string path;
  for (const std::string_view name : std::span{names}.subspan(components)) {
    if (name != ".") path.append("/").append(name);
  }
  return path;
}

void require_fit_for_linux(const Member& member) {
  const auto is_too_long = [](std::string_view name) { return name.size() > NAME_MAX; };
  if (member.path.size() > longest_path || std::ranges::any_of(split(member.path, "/"), is_too_long))
    throw unfit_member("has a name that is too long");
  if (member.kind == Kind::link && (member.link_text.empty() || member.link_text.size() >= PATH_MAX))
    throw unfit_member("is a link whose text is empty or too long");
  if (member.path.empty() && member.kind != Kind::directory)
    throw unfit_member("would replace DEST, but is no directory");
}

}  // namespace

MemberList::Slot* MemberList::find(std::string_view path) {
  const auto found = by_path_.find(path);
  return found == by_path_.end() ? nullptr : &slots_[found->second];
}

std::string MemberList::resolve(std::string_view path) {
  const Slot* const parent = find(parent_of(path));
  if (path.empty() || (parent != nullptr && parent->member.kind == Kind::directory)) return std::string{path};

  const std::vector<std::string_view> directories = split(parent_of(path), "/");
  std::deque<std::string_view> ahead{directories.begin(), directories.end()};
  std::string resolved;
  std::string_view last_link;
  const auto escape = [&] {
    return unfit_member(fmt::format("would land outside DEST by the link {}", quote(last_link.substr(1))));
  };
  for (int links = 0; !ahead.empty();) {
    const std::string_view name = ahead.front();
    ahead.pop_front();
    if (name == ".." && resolved.empty()) throw escape();
    if (name == "..") resolved.resize(parent_of(resolved).size());
    if (!is_proper_name(name)) continue;

    const Slot* const slot = find(joined(resolved, name));
    if (slot == nullptr || slot->member.kind == Kind::directory) {
      resolved = joined(resolved, name);
      continue;
    }
    const Member& member = slot->member;
    if (member.kind != Kind::link)
      throw unfit_member(fmt::format("lies in {}, which is no directory", quote(member.path.substr(1))));
    last_link = member.path;
    if (member.link_text.starts_with('/')) throw escape();
    if (++links > most_links_in_member) throw unfit_member("lies behind a cycle of links");
    const std::vector<std::string_view> names = split(member.link_text, "/");
    ahead.insert(ahead.begin(), names.begin(), names.end());
  }
  return joined(resolved, name_of(path));
}

void MemberList::add_directories(std::string_view path) {
  std::vector<std::string_view> missing;
  for (; !path.empty() && find(path) == nullptr; path = parent_of(path)) missing.push_back(path);
  for (; !missing.empty(); missing.pop_back()) {
    append({.path = std::string{missing.back()}, .kind = Kind::directory, .is_implied = true});
  }
}

void MemberList::resolve_hard_link(Member& link, std::uint32_t strip_components) {
  const auto path = stripped_path(link.link_text, strip_components);
  const Slot* const target = path ? find(resolve(*path)) : nullptr;
  if (target == nullptr || target->member.kind == Kind::directory) {
    throw unfit_member(fmt::format("is a hard link to {}, which is not among the files that are unpacked",
                                   quote(link.link_text)));
  }
  if (target->member.kind == Kind::file) {
    link = {.path = link.path, .link_text = target->member.path, .kind = Kind::file, .is_hard_link = true};
    return;
  }
  // A further name of a symbolic link becomes a link of its own.
  std::string own_path = std::move(link.path);
  link = target->member;
  link.path = std::move(own_path);
}

std::optional<std::uint32_t> MemberList::add(Member member, std::uint32_t strip_components) {
  const auto path = stripped_path(member.path, strip_components);
  if (!path) return std::nullopt;
  member.path = resolve(*path);
  if (member.is_hard_link) resolve_hard_link(member, strip_components);
  require_fit_for_linux(member);

  const Slot* const earlier = find(member.path);
  if (earlier != nullptr && earlier->has_children && member.kind != Kind::directory)
    throw unfit_member("would replace a directory that is not empty");

  add_directories(parent_of(member.path));
  append(std::move(member));
  return size() - 1;
}

void MemberList::append(Member member) {
  if (size() >= max_entries) throw too_many_entries(max_entries);
  const std::uint32_t number = size();
  Slot& slot = slots_.emplace_back(Slot{std::move(member), number});
  const std::string& path = slot.member.path;

  if (slot.member.is_hard_link) {
    slot.original = slots_[by_path_.at(slot.member.link_text)].original;
    slots_[slot.original].is_linked = true;
  }
  if (Slot* const earlier = find(path)) {
    earlier->is_replaced = true;
    slot.has_children = earlier->has_children;
  }
  by_path_[path] = number;
  if (Slot* const parent = find(parent_of(path))) parent->has_children = true;
}

}  // namespace datastage
