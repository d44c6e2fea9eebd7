#include "datastage/sink/target.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <climits>
#include <filesystem>

#include "datastage/sink/workspace.hpp"
#include "datastage/sys/activity.hpp"
#include "datastage/sys/hash.hpp"

namespace datastage {
namespace {

namespace fs = std::filesystem;

fs::file_type type_of(const fs::path& path) {
  std::error_code ignored;
  return fs::status(path, ignored).type();
}

/// A link to a directory stands for that directory. Any other link is itself replaced.
std::string real_destination(const std::string& destination) {
  const fs::path typed = fs::absolute(destination);
  const fs::path path{without_final_slashes(typed.native())};
  const bool whole = type_of(typed) == fs::file_type::directory || !is_proper_name(path.filename().native());
  std::error_code error;
  const fs::path real = fs::weakly_canonical(whole ? typed : path.parent_path(), error);
  if (error) throw io_error(Exit::destination, "look up", destination, error.value());
  const std::string found = whole ? std::string{without_final_slashes(real.native())}
                                  : joined(real.native(), path.filename().native());
  return found.empty() ? "/" : found;
}

bool has_room_beside(const std::string& path) {
  const std::string parent = joined(parent_of(path), "");
  struct statx own {};
  struct statx above {};
  if (statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, STATX_TYPE, &own) < 0 || !S_ISDIR(own.stx_mode)) {
    return true;
  }
  statx(AT_FDCWD, parent.c_str(), 0, STATX_TYPE, &above);
  constexpr std::uint64_t mount_root = 0x2000;  // STATX_ATTR_MOUNT_ROOT, which older headers lack.
  const bool mounted = (own.stx_attributes & mount_root) != 0 || own.stx_dev_major != above.stx_dev_major ||
                       own.stx_dev_minor != above.stx_dev_minor;
  return !mounted && path != "/" && faccessat(AT_FDCWD, parent.c_str(), W_OK, AT_EACCESS) == 0;
}

std::string state_inside(const std::string& path) {
  return joined(path, fmt::format(".datastage-{}", geteuid()));
}

std::string state_of(const std::string& path) {
  if (!has_room_beside(path)) return state_inside(path);
  const std::string_view name = name_of(path);
  const std::string stem =
      name.size() + 16 > NAME_MAX ? fmt::format("{:016x}", digest_of(name)) : std::string{name};
  return fmt::format("{}/.{}.datastage", parent_of(path), stem);
}

/// Of the entry itself, even if that is a link.
std::optional<Status> own_status(std::string_view path) {
  struct stat raw {};
  if (lstat(std::string{path}.c_str(), &raw) < 0) return std::nullopt;
  return status_from(raw);
}

bool is_same_entry(const std::optional<Status>& left, const std::optional<Status>& right) {
  return left && right && left->device == right->device && left->inode == right->inode;
}

/// A source may lie inside its copy, as in "data/. .", unless it holds a "data" too, which would replace it.
bool lands_on_source(const std::string& copy, const Operand& operand) {
  const auto rest = below(copy, operand.real);
  if (!rest) return false;
  return operand.kind != Kind::directory ||
         own_status(operand.real + std::string{rest->substr(0, rest->find('/', 1))});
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
  std::error_code ignored;
  return fs::equivalent(copy, operand.real, ignored);
}

}  // namespace

Sighting look_at(const std::string& destination, const std::string& source_id, const Operand& first_operand) {
  const Activity activity{"look up", destination};
  const std::string path = real_destination(destination);
  const fs::file_type type = type_of(path);
  return {.exists = type != fs::file_type::not_found && type != fs::file_type::none,
          .is_directory = type == fs::file_type::directory,
          .recorded_as_copy = try_read(joined(state_of(path), state_name::copy_of)) == source_id,
          .recorded_as_directory = type_of(joined(state_of(path + first_operand.name), state_name::record)) ==
                                   fs::file_type::directory};
}

Target make_target(const std::string& destination, bool inside, const std::vector<Operand>& operands) {
  const Activity activity{"look up", destination};
  Target target{real_destination(destination), destination};
  if (const std::string& name = operands.front().name; inside && operands.size() == 1 && !name.empty()) {
    target = {joined(target.path, name.substr(1)), joined(destination, name.substr(1))};
  }
  target.state = operands.size() > 1 ? state_inside(target.path) : state_of(target.path);
  return target;
}

void refuse_self_copy(const Target& target, const std::vector<Operand>& operands, bool thorough) {
  const Activity activity{"look up", target.shown};
  for (const Operand& operand : operands) {
    const std::string copy = target.path + operand.staged;
    if (!below(operand.real, copy) && !lands_on_source(copy, operand) &&
        !(thorough && is_alias(copy, operand))) {
      continue;
    }
    throw Error{Exit::usage, fmt::format("cannot copy {} onto or into itself, {}", quote(operand.typed),
                                         quote(target.shown_path(operand.staged)))};
  }
}

}  // namespace datastage
