#include "datastage/sink/target.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <climits>
#include <filesystem>

#include "datastage/sink/workspace.hpp"
#include "datastage/sys/hash.hpp"

namespace datastage {
namespace {

namespace fs = std::filesystem;

std::optional<Status> target_of(const std::string& path) {
  return File::working_directory(Exit::destination).target_of(path);
}

bool is_directory(const std::optional<Status>& status) { return status && status->kind == Kind::directory; }

bool has_room_beside(const std::string& path) {
  const auto own = own_status(path);
  if (!own || own->kind != Kind::directory) return true;
  const std::string parent = joined(parent_of(path), "");
  const bool mounted = own->is_mount_point || own->device != target_of(parent).value_or(Status{}).device;
  if (mounted || path == "/") return false;
  const File anywhere = File::working_directory(Exit::destination);
  const std::int64_t result = anywhere.attempt(
      "look up", parent, [&](int at) { return faccessat(at, parent.c_str(), W_OK, AT_EACCESS); });
  if (result == -EACCES || result == -EPERM || result == -EROFS) return false;
  anywhere.checked(result, "look up", parent);
  return true;
}

bool is_same_entry(const std::optional<Status>& left, const std::optional<Status>& right) {
  return left && right && left->is_same_file(*right);
}

/// A source may lie inside its copy, as in "data/. .", unless it holds a "data" too, which would replace it.
bool lands_on_source(const std::string& copy, const Operand& operand) {
  const auto rest = below(copy, operand.real);
  if (!rest) return false;
  if (operand.kind != Kind::directory) return true;
  const std::string_view first_name = rest->substr(0, rest->find('/', 1));
  return own_status(operand.real + std::string{first_name}).has_value();
}

/// Whether `copy` is the operand, or lies in it, under another path: by a hard link or a bind mount, or as
/// either end of a link that was given as the operand.
bool is_alias(const std::string& copy, const Operand& operand) {
  if (operand.kind == Kind::directory) {
    const auto source = own_status(operand.real);
    for (std::string_view above = copy; !above.empty(); above = parent_of(above)) {
      if (is_same_entry(own_status(above), source)) return true;
    }
  }
  const auto found = own_status(copy);
  if (!found) return false;
  if (found->kind == Kind::link) {
    return is_same_entry(found, own_status(without_final_slashes(operand.typed)));
  }
  return is_same_entry(found, target_of(operand.real));
}

}  // namespace

std::optional<Status> own_status(std::string_view path) try {
  return File::working_directory(Exit::destination).status_of(std::string{path});
} catch (const Error& error) {
  if (!is_out_of_reach(error.code())) throw;
  return std::nullopt;
}

std::string real_destination(const std::string& destination) {
  const fs::path typed = fs::absolute(destination);
  const fs::path path{without_final_slashes(typed.native())};
  const bool whole = is_directory(target_of(typed)) || !is_proper_name(path.filename().native());
  std::error_code error;
  fs::path real;
  File::working_directory(Exit::destination).attempt("look up", destination, [&](int /*at*/) {
    real = fs::weakly_canonical(whole ? typed : path.parent_path(), error);
    return 0;
  });
  if (error) throw io_error(Exit::destination, "look up", destination, error.value());
  const std::string found = whole ? std::string{without_final_slashes(real.native())}
                                  : joined(real.native(), path.filename().native());
  return found.empty() ? "/" : found;
}

bool is_trusted_owner(uid_t owner) { return owner == geteuid() || owner == 0; }

std::string state_directory_inside(const std::string& path) {
  return joined(path, fmt::format(".datastage-{}", geteuid()));
}

std::string state_directory_of(const std::string& path) {
  if (!has_room_beside(path)) return state_directory_inside(path);
  const std::string_view name = name_of(path);
  const auto hidden_name = [&](std::size_t added_bytes) {
    const std::string stem = name.size() + added_bytes > NAME_MAX ? short_stem_for(name) : std::string{name};
    return fmt::format("{}/.{}.datastage", parent_of(path), stem);
  };
  // Another user may have staged that name before, and removed the copy but not its state.
  std::string common = hidden_name(16);
  std::string personal = fmt::format("{}-{}", hidden_name(32), geteuid());
  const auto status = own_status(common);
  const bool is_common_taken = status && status->owner != geteuid();
  if (open_own_state(personal) || is_common_taken) return personal;
  return common;
}

std::optional<std::string_view> stem_of_state(std::string_view name) {
  for (const std::string& suffix : {std::string{".datastage"}, fmt::format(".datastage-{}", geteuid())}) {
    if (name.size() > suffix.size() + 1 && name.starts_with('.') && name.ends_with(suffix)) {
      return name.substr(1, name.size() - suffix.size() - 1);
    }
  }
  return std::nullopt;
}

std::string short_stem_for(std::string_view name) { return fmt::format("{:016x}", digest_of(name)); }

DestinationStatus look_at(const std::string& destination, const std::string& source_names,
                          const Operand& first_operand) {
  const std::string path = real_destination(destination);
  const auto status = target_of(path);
  DestinationStatus found{.exists = status.has_value(), .is_directory = is_directory(status)};
  if (const File state = open_own_state(state_directory_of(path));
      state && state.status_of(state_name::copy_of)) {
    const std::string recorded = File{state, state_name::copy_of, O_RDONLY | O_NONBLOCK}.read_all();
    const auto names = split(source_names, nul);
    found.recorded_as_copy = std::ranges::find_first_of(names, split(recorded, nul)) != names.end();
  }
  if (const File state = open_own_state(state_directory_of(path + first_operand.name))) {
    found.recorded_as_directory = state.status_of(state_name::record) || state.status_of(state_name::pending);
  }
  return found;
}

Audience reach_of(const Target& target) {
  Audience reach;
  for (std::string_view above = parent_of(target.path); !above.empty(); above = parent_of(above)) {
    const auto status = own_status(above);
    if (!status || !is_trusted_owner(status->owner)) continue;
    // With an ACL, the group's bits may let in users of any group.
    const bool has_acl = !File::working_directory(Exit::destination).acl_of(std::string{above}).empty();
    reach = reach.possibly_past({status->mode, has_acl ? any_group : status->group});
  }
  return reach;
}

void refuse_planted_destination(const std::string& destination, const Target& target) {
  for (const std::string& path : {real_destination(destination), target.path}) {
    const auto status = own_status(path);
    if (!is_directory(status) || is_trusted_owner(status.value_or(Status{}).owner)) continue;
    const Status parent = target_of(joined(parent_of(path), "")).value_or(Status{});
    if ((parent.mode & S_IWOTH) == 0) continue;
    throw Error{Exit::usage,
                fmt::format("{} belongs to another user, who could read or change the copy; stage "
                            "to a directory of your own",
                            quote(path))};
  }
}

Target make_target(const std::string& destination, bool inside, const Operand& first_operand,
                   std::size_t operand_count) {
  Target target{real_destination(destination), destination};
  if (operand_count > 1) {
    target.state = state_directory_inside(target.path);
    return target;
  }
  if (inside) {
    target.path = extended(target.path, first_operand.name);
    target.shown = extended(target.shown, first_operand.name);
  }
  target.state = state_directory_of(target.path);
  return target;
}

void refuse_self_copy(const Target& target, const Operand& operand, bool thorough) {
  if (below(target.state, operand.real)) {
    throw Error{Exit::usage, fmt::format("{} lies in {}, where datastage keeps and removes its own files",
                                         quote(operand.typed), quote(target.state))};
  }
  const std::string copy = target.path + operand.staged;
  if (below(operand.real, copy) || lands_on_source(copy, operand) || (thorough && is_alias(copy, operand))) {
    throw Error{Exit::usage, fmt::format("cannot copy {} onto or into itself, {}", quote(operand.typed),
                                         quote(target.shown_path(operand.staged)))};
  }
}

}  // namespace datastage
