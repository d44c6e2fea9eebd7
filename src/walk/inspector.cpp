#include "datastage/walk/inspector.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <climits>

#include "datastage/walk/link_text.hpp"

namespace datastage {
namespace {

bool may_give_to(gid_t group) { return geteuid() == 0 || group == getegid() || group_member(group) != 0; }

}  // namespace

Inspector::Inspector(const Dataset& dataset, WalkRules rules)
    : dataset_{dataset},
      source_{*dataset.source},
      map_{dataset.operands, dataset.selection},
      rules_{std::move(rules)} {}

bool Inspector::noting_errors(const std::function<void()>& work) try {
  work();
  return true;
} catch (const Error& error) {
  if (error.status() != Exit::source) throw;
  errors.add((rules_.host.empty() ? "" : rules_.host + ": ") + error.what());
  return false;
}

void Inspector::inspect_operand(Operand operand, Discoveries& out) {
  if (map_.excludes(operand, operand.staged, operand.kind == Kind::directory)) return;
  WalkPath root{
      .staged = operand.staged, .is_covered = !dataset_.selection.has_list(), .reach = rules_.reach};
  root.operand = std::make_shared<const Operand>(std::move(operand));
  noting_errors([&] {
    const std::string real_path = root.real_path();
    const Status status = source_.status(real_path);
    root.ancestors = ancestors_.of(real_path);
    const std::string link_text = status.kind == Kind::link ? source_.read_link(real_path) : "";
    add(std::move(root), status, out, link_text);
  });
}

Listing Inspector::list(const WalkPath& directory, const VisitName& visit) {
  const Operand& operand = *directory.operand;
  if (!directory.is_covered) {
    dataset_.selection.for_each_listed_in(operand.within(directory.staged), visit);
    return {.is_empty = false};
  }
  Listing listing;
  const auto add_name = [&](std::string_view name) {
    listing.is_empty = false;
    if (map_.excludes(operand, joined(directory.staged, name), false)) return;
    listing.names += digest_of(name);
    visit(name, true);
  };
  const bool is_readable = noting_errors([&] { source_.list(directory.real_path(), add_name); });
  if (!is_readable) listing.is_empty = false;
  return listing;
}

Digest Inspector::current_names(const WalkPath& directory) {
  return list(directory, [](std::string_view /*name*/, bool /*is_covered*/) {}).names;
}

void Inspector::confirm_empty(const WalkPath& directory, std::string_view other_host) {
  if (current_names(directory) == 0) return;
  errors.add(fmt::format("{}: {} is empty, but it is not on {}; is a mount missing?", other_host,
                         quote(location_of(directory)), rules_.host));
}

bool Inspector::has_changed(const Directory& directory, const Listing& listing) {
  if (!directory.path.is_covered) return false;
  const auto status = source_.status_if_present(directory.path.real_path());
  if (!status || status->kind != Kind::directory) return true;
  if (state_of(location_of(directory.path), *status) == directory.state) return false;
  return current_names(directory.path) != listing.names;
}

// An NFS client trusts its cached names for as long as it trusts the directory's attributes.
void Inspector::refresh(const WalkPath& directory) {
  if (!rules_.reads_everything) noting_errors([&] { (void)source_.status(directory.real_path()); });
}

void Inspector::inspect(const WalkPath& directory, std::string_view name, bool is_covered, Discoveries& out) {
  WalkPath path = directory;
  path.staged = joined(directory.staged, name);
  path.is_covered = is_covered;
  // list() has applied --exclude to the names of a covered directory.
  if (!directory.is_covered && map_.excludes(*path.operand, path.staged, false)) return;
  noting_errors([&] {
    const std::string real_path = path.real_path();
    if (path.staged.size() > longest_path) throw io_error(Exit::source, "stage", real_path, ENAMETOOLONG);
    const Status status = status_of(real_path);
    if (status.kind == Kind::link) return inspect_link(directory, std::move(path), status, out);
    if (status.kind == Kind::directory && map_.excludes(*path.operand, path.staged, true)) return;
    add(std::move(path), status, out);
  });
}

Status Inspector::status_of(const std::string& real_path) {
  if (!rules_.reads_everything) return source_.status(real_path);
  const Status status = source_.quick_status(real_path);
  const bool will_be_read = status.kind == Kind::file && !may_be_sparse(status);
  return will_be_read ? status : source_.status(real_path);
}

void Inspector::inspect_link(const WalkPath& directory, WalkPath link, const Status& status,
                             Discoveries& out) {
  const std::string real_path = link.real_path();
  const std::string text = source_.read_link(real_path);
  const Links rule = link.is_covered ? rules_.links : Links::follow_all;
  if (rule == Links::keep_all) return add(std::move(link), status, out, text);
  if (rule == Links::follow_outward && belongs_to_a_root_tree(*link.operand, text)) {
    return add(std::move(link), status, out, text);
  }

  const std::string shown = fmt::format("link {} -> {}", quote(location_of(link)), quote(text));
  const Resolved target = resolve(source_, parent_of(real_path), text);
  if (rule == Links::follow_outward) {
    if (const auto kept = text_to_keep(source_, map_, directory, text, target)) {
      if (!target.status) warnings.add("keeping the dangling " + shown);
      return add(std::move(link), status, out, *kept);
    }
  }
  if (!target.status) {
    throw Error{Exit::source,
                "cannot follow the dangling " + shown + "; -P keeps it, and --exclude leaves it out"};
  }
  if (target.status->kind == Kind::directory && map_.excludes(*link.operand, link.staged, true)) return;

  link.followed_links.push_back({link.staged, std::string{parent_of(real_path)}, target.path});
  refuse_endless_copy(link, shown, target);
  link.ancestors = ancestors_.of(target.path);
  add(std::move(link), *target.status, out);
}

bool Inspector::belongs_to_a_root_tree(const Operand& operand, std::string_view link_text) {
  if (!link_text.starts_with('/') || below(operand.real, link_text)) return false;
  std::unique_lock lock{root_trees_mutex_};
  if (const auto known = is_root_tree_.find(operand.index); known != is_root_tree_.end())
    return known->second;
  lock.unlock();
  const bool answer = is_root_tree(source_, operand.real);
  lock.lock();
  is_root_tree_.emplace(operand.index, answer);
  return answer;
}

void Inspector::refuse_endless_copy(const WalkPath& link, const std::string& shown,
                                    const Resolved& target) const {
  const auto target_holds = [&](std::string_view path) {
    return link.is_covered && below(target.path, path).has_value();
  };
  if (std::ranges::any_of(link.followed_links, target_holds, &FollowedLink::directory)) {
    throw Error{Exit::source, fmt::format("cycle: the {} leads back to {}", shown, quote(target.path))};
  }
  if (!rules_.copy) return;
  const std::string copy = *rules_.copy + link.operand->staged;
  if (target_holds(copy) || below(copy, target.path)) {
    throw Error{Exit::usage, fmt::format("cannot copy {} onto or into itself: the {} leads to the copy",
                                         quote(link.operand->typed), shown)};
  }
}

void Inspector::add(WalkPath path, const Status& status, Discoveries& out, std::string_view link_text) {
  const std::string real_path = path.real_path();
  if (status.kind != Kind::directory && !path.is_covered) {
    throw io_error(Exit::source, "find listed names in", real_path, ENOTDIR);
  }
  if (status.kind == Kind::special) return warnings.add("skipping the special file " + quote(real_path));
  Entry entry{.mtime_seconds = status.mtime.seconds,
              .mtime_nanoseconds = static_cast<std::uint32_t>(status.mtime.nanoseconds),
              .operand = path.operand->index,
              .operand_parent = path.operand->parent,
              .kind = status.kind};
  if (status.kind == Kind::link) return entry.append_to(out.entries, path.staged, link_text);

  const Permissions in_source = effective_permissions(source_, real_path, status);
  const Permissions in_copy = permissions_of_copy(path, status, in_source);
  entry.mode = in_copy.mode;
  entry.group = in_copy.group;
  if (status.kind == Kind::file) {
    const bool is_operand = path.staged == path.operand->staged;
    // Rank 0 inspects the first operands alone, and must not have to read them all.
    if (!is_operand || path.operand->index >= OperandTable::held_by_all) entry.finder = rules_.finder;
    const std::vector<Range> data = files_.examine(real_path, status, path.ancestors.ancestry, entry);
    const bool is_behind_link = is_operand ? path.operand->is_renamed() : !path.followed_links.empty();
    return entry.append_to(out.entries, path.staged, is_behind_link ? real_path : "", data);
  }

  entry.append_to(out.entries, path.staged);
  enter(path, status, in_source, in_copy);
  const bool may_change_unnoticed = status.ctime.nanoseconds == 0 && is_recent(status.ctime);
  const Digest state = may_change_unnoticed ? 0 : state_of(location_of(path), status);
  out.directories.push_back({std::move(path), state});
}

void Inspector::enter(WalkPath& directory, const Status& status, Permissions in_source,
                      Permissions in_copy) const {
  Ancestors& ancestors = directory.ancestors;
  ancestors.ancestry = ancestors.ancestry_inside(status);
  // The copy of a directory guards what it holds, unless it may end up with other permissions than these.
  const bool is_foreign = directory.staged.empty() && rules_.root_is_foreign;
  if (dataset_.operands.overlap() || is_foreign) {
    ancestors.audience = ancestors.audience.surely_past(in_source);
  } else {
    ancestors.audience = {};
    directory.reach = directory.reach.possibly_past(in_copy);
  }
}

Permissions Inspector::permissions_of_copy(const WalkPath& path, const Status& status,
                                           Permissions in_source) {
  Permissions copy = in_source;
  std::string_view reason = "its ACL is not copied";
  const auto narrow_to = [&](Permissions narrower, std::string_view why) {
    if (narrower.mode != copy.mode) reason = why;
    copy = narrower;
  };
  if (!path.ancestors.audience.includes(path.reach)) {
    narrow_to(limited_to(path.ancestors.audience, copy), "not everyone can reach the source");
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
    narrowed.add(fmt::format("{} gets mode {:04o}, not {:04o}, because {}", quote(location_of(path)),
                             copy.mode, final_mode(status.mode), reason));
  }
  const bool is_as_typed = rules_.mode && rules_.mode->is_octal();
  if (is_as_typed || !copy.depend_on_group() || !may_give_to(copy.group)) copy.group = any_group;
  return copy;
}

}  // namespace datastage
