#include "datastage/walk/inspector.hpp"

#include <fmt/core.h>

#include <climits>
#include <filesystem>

#include "datastage/sys/activity.hpp"
#include "datastage/sys/hash.hpp"
#include "datastage/sys/pack.hpp"

namespace datastage {
namespace {

/// Leaves room for the few bytes that the private tree puts before a path.
constexpr std::size_t longest_path = PATH_MAX - 16;

std::uint16_t staged_mode(const Status& status) {
  return status.mode & ~(status.kind == Kind::directory ? S_ISUID : S_ISUID | S_ISGID);
}

std::string relative_text(const std::string& staged_directory, const std::string& staged_target) {
  return std::filesystem::path{"/root" + staged_target}.lexically_relative("/root" + staged_directory);
}

}  // namespace

void Inspector::noting_errors(const std::function<void()>& work) try { work(); } catch (const Error& error) {
  errors.add(rules_.host + error.what());
}

Folder::Detour Inspector::innermost(const Folder& folder) const {
  const Operand& operand = operands_[folder.operand];
  return folder.detours.empty() ? Folder::Detour{operand.staged, {}, operand.real} : folder.detours.back();
}

std::string Inspector::real_path(const Folder& folder) const {
  const auto [staged, from, real] = innermost(folder);
  return folder.staged == staged ? real
                                 : joined(real, std::string_view{folder.staged}.substr(staged.size() + 1));
}

std::string_view Inspector::within_operand(const Folder& folder) const {
  return std::string_view{folder.staged}.substr(operands_[folder.operand].staged.size());
}

void Inspector::inspect_operand(std::uint32_t operand, Findings& out) {
  noting_errors([&] {
    const std::string& path = operands_[operand].real;
    const Activity activity{"stat", path};
    const Status status = source_.status(path);
    add({operand, operands_[operand].staged}, status, out,
        status.kind == Kind::link ? source_.read_link(path) : "");
  });
}

void Inspector::list(const Folder& folder, const std::function<void(std::string_view)>& visit) {
  if (const std::string_view path = within_operand(folder); !selection_.covers(path)) {
    std::ranges::for_each(selection_.listed_in(path), visit);
    return;
  }
  noting_errors([&] {
    const std::string path = real_path(folder);
    Activity activity{"list", path};
    source_.list(path, [&](std::string_view name) {
      activity.renew();
      visit(name);
    });
  });
}

void Inspector::inspect(const Folder& folder, std::string_view name, Findings& out) {
  Folder place{folder.operand, joined(folder.staged, name), folder.detours};
  const auto excluded = [&](bool is_directory) {
    return selection_.excludes(operands_[place.operand].name, within_operand(place), is_directory);
  };
  if (excluded(false)) return;
  noting_errors([&] {
    const std::string path = real_path(place);
    const Activity activity{"stat", path};
    if (place.staged.size() > longest_path) throw io_error(Exit::source, "stage", path, ENAMETOOLONG);
    const Status status = source_.status(path);
    if (status.kind == Kind::link) return inspect_link(folder, std::move(place), status, out);
    if (status.kind != Kind::directory || !excluded(true)) add(std::move(place), status, out);
  });
}

void Inspector::inspect_link(const Folder& folder, Folder link, const Status& status, Findings& out) {
  const std::string path = real_path(link);
  const std::string text = source_.read_link(path);
  // A link on the way to a listed path is followed in any case.
  const bool may_keep = selection_.covers(within_operand(link));
  if (may_keep && rules_.links == Links::keep_all) return add(std::move(link), status, out, text);

  const std::string directory = real_path(folder);
  const Resolved target = resolve(source_, directory, text);
  const auto dangling = [&] {
    return fmt::format("dangling link {} -> {}", quote(source_.prefix() + path), quote(text));
  };
  if (may_keep && rules_.links == Links::follow_outward) {
    if (const auto kept = text_within_tree(folder, text, target)) {
      if (!target.status) warnings.add("keeping the " + dangling());
      return add(std::move(link), status, out, *kept);
    }
  }
  if (!target.status) throw Error{Exit::source, "cannot follow the " + dangling()};

  link.detours.push_back({link.staged, directory, target.path});
  if (target.status->kind == Kind::directory) {
    if (selection_.excludes(operands_[link.operand].name, within_operand(link), true)) return;
    const auto leads_back = [&](const Folder::Detour& detour) {
      return below(target.path, detour.from).has_value();
    };
    if (may_keep && std::ranges::any_of(link.detours, leads_back)) {
      throw Error{Exit::source, fmt::format("cycle: the link {} -> {} leads back to {}", quote(path),
                                            quote(text), quote(target.path))};
    }
  }
  add(std::move(link), *target.status, out);
}

/// Where a link's target is found in the staged tree, if it is.
std::optional<std::string> Inspector::staged_path(const Folder& folder, const Resolved& target) const {
  const Operand& operand = operands_[folder.operand];
  std::vector<Folder::Detour> roots{{operand.staged, {}, operand.real}};
  roots.insert(roots.end(), folder.detours.begin(), folder.detours.end());
  for (const Folder::Detour& root : roots) {
    const auto rest = below(root.real, target.path);
    if (!rest) continue;
    const Folder place{folder.operand, root.staged + std::string{*rest}};
    if (!target.status ||
        selection_.reaches(operand.name, within_operand(place), target.status->kind == Kind::directory)) {
      return place.staged;
    }
  }
  return std::nullopt;
}

/// Whether a link's own text leads to the same thing in the copy, wherever that is and whatever its name.
bool Inspector::works_as_written(const Folder& folder, std::string_view text, const Resolved& target) const {
  if (text.starts_with('/')) return false;
  const std::size_t root_size = innermost(folder).staged.size();
  Folder place{folder.operand, folder.staged};
  bool descended = false;
  for (const std::string_view name : split(text, "/")) {
    if (name == "..") {
      if (place.staged.size() == root_size || (descended && target.links_crossed > 0)) return false;
      place.staged.resize(parent_of(place.staged).size());
    } else if (name != ".") {
      place.staged = joined(place.staged, name);
      descended = true;
      if (target.status && !selection_.reaches(operands_[place.operand].name, within_operand(place), true)) {
        return false;
      }
    }
  }
  return true;
}

std::optional<std::string> Inspector::text_within_tree(const Folder& folder, const std::string& text,
                                                       const Resolved& target) {
  const auto staged = staged_path(folder, target);
  if (!staged) return std::nullopt;
  if (works_as_written(folder, text, target)) return text;
  // A link to a link still names that link, as "libz.so -> /lib/libz.so.1" should.
  if (const std::string_view name = name_of(text); !name.empty() && name != "." && name != "..") {
    const Resolved parent = resolve(source_, real_path(folder), text.substr(0, text.size() - name.size()));
    if (const auto direct = staged_path(folder, {joined(parent.path, name), target.status})) {
      return relative_text(folder.staged, *direct);
    }
  }
  return relative_text(folder.staged, *staged);
}

// Hosts number a mount differently, so it is identified by the path of its root instead.
std::uint64_t Inspector::link_group(const std::string& path, const Status& status) {
  const std::lock_guard lock{mutex_};
  if (!volumes_.contains(status.device)) {
    std::string root = path;
    while (!parent_of(root).empty() && source_.status(std::string{parent_of(root)}).device == status.device) {
      root.resize(parent_of(root).size());
    }
    // An overlay file system may give a file another device than its directory.
    volumes_[status.device] = root == path ? 0 : digest_of(root);
  }
  return digest_of(packed(status.inode, status.ctime), volumes_[status.device]) | 1U;
}

void Inspector::add(Folder place, const Status& status, Findings& out, std::string_view link_text) {
  const std::string path = real_path(place);
  if (status.kind != Kind::directory && !selection_.covers(within_operand(place))) {
    throw io_error(Exit::source, "find listed names in", path, ENOTDIR);
  }
  if (status.kind == Kind::special)
    return warnings.add(fmt::format("skipping the special file {}", quote(path)));

  Entry entry{.mtime_seconds = status.mtime.seconds,
              .mtime_nanoseconds = static_cast<std::uint32_t>(status.mtime.nanoseconds),
              .operand = place.operand,
              .mode = rules_.mode.value_or(staged_mode(status)),
              .kind = status.kind};
  if (status.kind != Kind::file) {
    entry.append_to(out.entries, place.staged, link_text);
    if (status.kind == Kind::directory) out.folders.push_back(std::move(place));
    return;
  }

  source_.check_readable(path, status);
  entry.size = status.size;
  if (!within_operand(place).empty()) entry.finder = rules_.finder;
  if (status.names > 1) entry.link_group = link_group(path, status);
  entry.sparse = !entry.is_small() && status.allocated_bytes < status.size;
  std::vector<Range> data;
  if (entry.sparse) data = blocks_covering(source_.open(path, Caching::buffered)->data_ranges(status.size));
  entry.append_to(out.entries, place.staged, place.detours.empty() ? "" : path, data);
}

}  // namespace datastage
