#include "datastage/walk/inspector.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <climits>

#include "datastage/walk/link_text.hpp"

namespace datastage {
namespace {

/// Leaves room for the few bytes that the private tree puts before a path.
constexpr std::size_t longest_path = PATH_MAX - 16;

std::uint16_t without_set_id(std::uint16_t mode, Kind kind) {
  return mode & ~(kind == Kind::directory ? S_ISUID : S_ISUID | S_ISGID);
}

bool may_give_to(gid_t group) { return geteuid() == 0 || group == getegid() || group_member(group) != 0; }

}  // namespace

Inspector::Inspector(Source& source, const std::vector<Operand>& operands, const TreeMap& map,
                     WalkRules rules)
    : source_{source},
      operands_{operands},
      map_{map},
      rules_{std::move(rules)},
      operands_overlap_{operands_overlap(operands)} {}

void Inspector::noting_errors(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    if (error.status() != Exit::source) throw;
    errors.add((rules_.host.empty() ? "" : rules_.host + ": ") + error.what());
  }
}

void Inspector::inspect_operand(std::uint32_t operand, Discoveries& out) {
  WalkPath root{.operand = operand, .staged = operands_[operand].staged, .reach = rules_.reach};
  if (map_.excludes(root, operands_[operand].kind == Kind::directory)) return;
  noting_errors([&] {
    const std::string& path = operands_[operand].real;
    const Status status = source_.status(path);
    root.way = ancestors_.to(path);
    add(root, status, out, status.kind == Kind::link ? source_.read_link(path) : "");
  });
}

Listing Inspector::list(const WalkPath& folder, const std::function<void(std::string_view)>& visit) {
  if (!map_.is_chosen(folder)) {
    std::ranges::for_each(map_.listed_in(folder), visit);
    return {.is_empty = false};
  }
  Listing listing;
  try {
    source_.list(map_.real_path(folder), [&](std::string_view name) {
      listing.is_empty = false;
      if (map_.excludes({folder.operand, joined(folder.staged, name)}, false)) return;
      listing.chosen_names += digest_of(name);
      visit(name);
    });
  } catch (const Error&) {
    listing.is_empty = false;
    noting_errors([] { throw; });
  }
  return listing;
}

void Inspector::confirm_empty(const WalkPath& folder, std::string_view other_host) {
  if (list(folder, [](std::string_view /*name*/) {}).chosen_names == 0) return;
  errors.add(fmt::format("{}: {} is empty, but it is not on {}; is a mount missing?", other_host,
                         quote(location_of(folder)), rules_.host));
}

bool Inspector::has_changed(const Directory& folder, const Listing& listing) {
  if (!map_.is_chosen(folder.spot)) return false;
  const auto status = source_.status_if_present(map_.real_path(folder.spot));
  if (!status || status->kind != Kind::directory) return true;
  if (state_of(location_of(folder.spot), *status) == folder.state) return false;
  return list(folder.spot, [](std::string_view /*name*/) {}).chosen_names != listing.chosen_names;
}

// An NFS client trusts its cached names for as long as it trusts the directory's attributes.
void Inspector::refresh(const WalkPath& folder) {
  if (!rules_.reads_everything) noting_errors([&] { (void)source_.status(map_.real_path(folder)); });
}

void Inspector::inspect(const WalkPath& folder, std::string_view name, Discoveries& out) {
  WalkPath spot = folder;
  spot.staged = joined(folder.staged, name);
  if (!map_.is_chosen(folder) && map_.excludes(spot, false)) return;
  noting_errors([&] {
    const std::string path = map_.real_path(spot);
    if (spot.staged.size() > longest_path) throw io_error(Exit::source, "stage", path, ENAMETOOLONG);
    const Status status = status_of(path);
    if (status.kind == Kind::link) return inspect_link(folder, std::move(spot), status, out);
    if (status.kind != Kind::directory || !map_.excludes(spot, true)) add(std::move(spot), status, out);
  });
}

Status Inspector::status_of(const std::string& path) {
  if (!rules_.reads_everything) return source_.status(path);
  const Status status = source_.quick_status(path);
  const bool will_be_read = status.kind == Kind::file && !may_be_sparse(status);
  return will_be_read ? status : source_.status(path);
}

void Inspector::inspect_link(const WalkPath& folder, WalkPath link, const Status& status, Discoveries& out) {
  const std::string path = map_.real_path(link);
  const std::string text = source_.read_link(path);
  const Links rule = map_.is_chosen(link) ? rules_.links : Links::follow_all;
  if (rule == Links::keep_all) return add(std::move(link), status, out, text);
  if (rule == Links::follow_outward && belongs_to_a_root_tree(source_, map_.operand(link), text)) {
    return add(std::move(link), status, out, text);
  }

  const std::string shown = fmt::format("link {} -> {}", quote(source_.prefix() + path), quote(text));
  const Resolved target = resolve(source_, parent_of(path), text);
  if (rule == Links::follow_outward) {
    if (const auto kept = text_to_keep(source_, map_, folder, text, target)) {
      if (!target.status) warnings.add("keeping the dangling " + shown);
      return add(std::move(link), status, out, *kept);
    }
  }
  if (!target.status) {
    throw Error{Exit::source,
                "cannot follow the dangling " + shown + "; -P keeps it, and --exclude leaves it out"};
  }
  if (target.status->kind == Kind::directory && map_.excludes(link, true)) return;

  link.followed_links.push_back({link.staged, std::string{parent_of(path)}, target.path});
  refuse_endless_copy(link, shown, target);
  link.way = ancestors_.to(target.path);
  add(std::move(link), *target.status, out);
}

void Inspector::refuse_endless_copy(const WalkPath& link, const std::string& shown,
                                    const Resolved& target) const {
  const auto target_holds = [&](std::string_view path) {
    return map_.is_chosen(link) && below(target.path, path).has_value();
  };
  if (std::ranges::any_of(link.followed_links, target_holds, &FollowedLink::from)) {
    throw Error{Exit::source, fmt::format("cycle: the {} leads back to {}", shown, quote(target.path))};
  }
  if (!rules_.copy) return;
  const std::string copy = *rules_.copy + map_.operand(link).staged;
  if (target_holds(copy) || below(copy, target.path)) {
    throw Error{Exit::usage, fmt::format("cannot copy {} onto or into itself: the {} leads to the copy",
                                         quote(map_.operand(link).typed), shown)};
  }
}

void Inspector::add(WalkPath spot, const Status& status, Discoveries& out, std::string_view link_text) {
  const std::string path = map_.real_path(spot);
  if (status.kind != Kind::directory && !map_.is_chosen(spot)) {
    throw io_error(Exit::source, "find listed names in", path, ENOTDIR);
  }
  if (status.kind == Kind::special) return warnings.add("skipping the special file " + quote(path));
  Entry entry{.mtime_seconds = status.mtime.seconds,
              .mtime_nanoseconds = static_cast<std::uint32_t>(status.mtime.nanoseconds),
              .operand = spot.operand,
              .kind = status.kind};
  if (status.kind == Kind::link) return entry.append_to(out.entries, spot.staged, link_text);

  const Permissions in_source = effective_permissions(source_, path, status);
  const Permissions in_copy = permissions_of_copy(spot, status, in_source);
  entry.mode = in_copy.mode;
  entry.group = in_copy.group;
  if (status.kind == Kind::file) {
    // One rank looks up all operands, and must not have to read them all.
    if (!map_.within_operand(spot).empty()) entry.finder = rules_.finder;
    const std::vector<Range> data = files_.examine(path, status, spot.way.ancestry, entry);
    return entry.append_to(out.entries, spot.staged, spot.followed_links.empty() ? "" : path, data);
  }

  entry.append_to(out.entries, spot.staged);
  spot.way.ancestry = spot.way.ancestry_inside(status);
  // The copy of a directory guards what it holds, unless it may end up with other permissions than these.
  if (operands_overlap_ || (spot.staged.empty() && rules_.root_is_foreign)) {
    spot.way.audience = spot.way.audience.surely_past(in_source);
  } else {
    spot.way.audience = {};
    spot.reach = spot.reach.possibly_past(in_copy);
  }
  const bool may_change_unseen = status.ctime.nanoseconds == 0 && is_recent(status.ctime);
  const Digest state = may_change_unseen ? 0 : state_of(source_.prefix() + path, status);
  out.folders.push_back({std::move(spot), state});
}

Permissions Inspector::permissions_of_copy(const WalkPath& spot, const Status& status,
                                           Permissions in_source) {
  Permissions copy = in_source;
  std::string_view reason = "its ACL is not copied";
  const auto narrow_to = [&](Permissions narrower, std::string_view why) {
    if (narrower.mode != copy.mode) reason = why;
    copy = narrower;
  };
  if (!spot.way.audience.includes(spot.reach)) {
    narrow_to(limited_to(spot.way.audience, copy), "not everyone can reach the source");
  }
  if (copy.depend_on_group() && !may_give_to(copy.group)) {
    narrow_to(copy.without_group(), "you are not in its group");
  }

  const auto final_mode = [&](std::uint16_t mode) {
    mode = without_set_id(mode, status.kind);
    return rules_.mode ? rules_.mode->apply(mode, status.kind) : mode;
  };
  copy.mode = final_mode(copy.mode);
  if (copy.mode != final_mode(status.mode)) {
    narrowed.add(fmt::format("{} gets mode {:04o}, not {:04o}, because {}", quote(location_of(spot)),
                             copy.mode, final_mode(status.mode), reason));
  }
  const bool is_as_typed = rules_.mode && rules_.mode->is_octal();
  if (is_as_typed || !copy.depend_on_group() || !may_give_to(copy.group)) copy.group = any_group;
  return copy;
}

}  // namespace datastage
