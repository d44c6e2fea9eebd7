#include "datastage/walk/inspector.hpp"

#include <fmt/core.h>

#include <climits>

#include "datastage/sys/activity.hpp"
#include "datastage/sys/hash.hpp"
#include "datastage/sys/pack.hpp"
#include "datastage/walk/link_text.hpp"

namespace datastage {
namespace {

/// Leaves room for the few bytes that the private tree puts before a path.
constexpr std::size_t longest_path = PATH_MAX - 16;

std::uint16_t staged_mode(const Status& status) {
  return status.mode & ~(status.kind == Kind::directory ? S_ISUID : S_ISUID | S_ISGID);
}

/// Hosts number a mount differently, so it is identified by the path of its root instead.
std::uint64_t identify_volume(Source& source, std::string_view file, std::uint64_t device) {
  std::string_view root = file;
  while (!root.empty() && source.status(joined(parent_of(root), "")).device == device) root = parent_of(root);
  // An overlay file system may give a file another device than its directory.
  return root == file ? 0 : digest_of(root);
}

}  // namespace

void Inspector::noting_errors(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    if (error.status() != Exit::source) throw;
    errors.add(rules_.host + error.what());
  }
}

/// False for what merely lies on the way to a listed path.
bool Inspector::is_chosen(const Spot& spot) const { return selection_.covers(map_.within_operand(spot)); }

void Inspector::inspect_operand(std::uint32_t operand, Findings& out) {
  const Spot root{operand, operands_[operand].staged};
  if (map_.excludes(root, operands_[operand].kind == Kind::directory)) return;
  noting_errors([&] {
    const std::string& path = operands_[operand].real;
    const Activity activity{"stat", path};
    const Status status = source_.status(path);
    add(root, status, out, status.kind == Kind::link ? source_.read_link(path) : "");
  });
}

void Inspector::list(const Spot& folder, const std::function<void(std::string_view)>& visit) {
  if (!is_chosen(folder)) {
    std::ranges::for_each(selection_.listed_in(map_.within_operand(folder)), visit);
    return;
  }
  noting_errors([&] {
    const std::string path = map_.real_path(folder);
    Activity activity{"list", path};
    source_.list(path, [&](std::string_view name) {
      activity.renew();
      visit(name);
    });
  });
}

void Inspector::inspect(const Spot& folder, std::string_view name, Findings& out) {
  Spot spot{folder.operand, joined(folder.staged, name), folder.detours};
  if (map_.excludes(spot, false)) return;
  noting_errors([&] {
    const std::string path = map_.real_path(spot);
    const Activity activity{"stat", path};
    if (spot.staged.size() > longest_path) throw io_error(Exit::source, "stage", path, ENAMETOOLONG);
    const Status status = source_.status(path);
    if (status.kind == Kind::link) return inspect_link(folder, std::move(spot), status, out);
    if (status.kind != Kind::directory || !map_.excludes(spot, true)) add(std::move(spot), status, out);
  });
}

void Inspector::inspect_link(const Spot& folder, Spot link, const Status& status, Findings& out) {
  const std::string path = map_.real_path(link);
  const std::string text = source_.read_link(path);
  const Links rule = is_chosen(link) ? rules_.links : Links::follow_all;
  if (rule == Links::keep_all) return add(std::move(link), status, out, text);

  const std::string shown = fmt::format("link {} -> {}", quote(source_.prefix() + path), quote(text));
  const Resolved target = resolve(source_, parent_of(path), text);
  if (rule == Links::follow_outward) {
    if (const auto kept = text_within_tree(source_, map_, folder, text, target)) {
      if (!target.status) warnings.add("keeping the dangling " + shown);
      return add(std::move(link), status, out, *kept);
    }
  }
  follow(std::move(link), shown, target, out);
}

void Inspector::follow(Spot link, const std::string& shown, const Resolved& target, Findings& out) {
  if (!target.status) {
    throw Error{Exit::source,
                "cannot follow the dangling " + shown + "; -P keeps it, and --exclude leaves it out"};
  }
  if (target.status->kind == Kind::directory && map_.excludes(link, true)) return;

  link.detours.push_back({link.staged, std::string{parent_of(map_.real_path(link))}, target.path});
  const auto target_holds = [&](std::string_view path) {
    return is_chosen(link) && below(target.path, path).has_value();
  };
  if (std::ranges::any_of(link.detours, target_holds, &Detour::from)) {
    throw Error{Exit::source, fmt::format("cycle: the {} leads back to {}", shown, quote(target.path))};
  }
  if (rules_.copy) {
    const std::string copy = *rules_.copy + map_.operand(link).staged;
    if (target_holds(copy) || below(copy, target.path)) {
      throw Error{Exit::usage, fmt::format("cannot copy {} onto or into itself: the {} leads to the copy",
                                           quote(map_.operand(link).typed), shown)};
    }
  }
  add(std::move(link), *target.status, out);
}

void Inspector::add(Spot spot, const Status& status, Findings& out, std::string_view link_text) {
  if (status.kind != Kind::directory && !is_chosen(spot)) {
    throw io_error(Exit::source, "find listed names in", map_.real_path(spot), ENOTDIR);
  }
  if (status.kind == Kind::special) {
    return warnings.add(fmt::format("skipping the special file {}", quote(map_.real_path(spot))));
  }
  const Entry entry{.mtime_seconds = status.mtime.seconds,
                    .mtime_nanoseconds = static_cast<std::uint32_t>(status.mtime.nanoseconds),
                    .operand = spot.operand,
                    .mode = rules_.mode.value_or(staged_mode(status)),
                    .kind = status.kind};
  if (status.kind == Kind::file) return add_file(entry, spot, status, out);
  entry.append_to(out.entries, spot.staged, link_text);
  if (status.kind == Kind::directory) out.folders.push_back(std::move(spot));
}

void Inspector::add_file(Entry entry, const Spot& spot, const Status& status, Findings& out) {
  const std::string path = map_.real_path(spot);
  source_.check_readable(path, status);
  entry.size = status.size;
  // One rank looks up all operands, and must not have to read them all.
  if (!map_.within_operand(spot).empty()) entry.finder = rules_.finder;
  if (status.names > 1) entry.link_group = link_group(path, status);
  entry.sparse = !entry.is_small() && status.allocated_bytes < status.size;
  std::vector<Range> data;
  if (entry.sparse) data = blocks_covering(source_.open(path, Caching::buffered)->data_ranges(status.size));
  entry.append_to(out.entries, spot.staged, spot.detours.empty() ? "" : path, data);
}

std::uint64_t Inspector::link_group(const std::string& path, const Status& status) {
  const std::lock_guard lock{mutex_};
  if (!volumes_.contains(status.device)) {
    volumes_[status.device] = identify_volume(source_, path, status.device);
  }
  return digest_of(packed(status.inode, status.ctime), volumes_[status.device]) | 1U;
}

}  // namespace datastage
