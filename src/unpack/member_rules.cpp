#include "datastage/unpack/member_rules.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

namespace datastage {
namespace {

/// An archive guards its members as a directory guards its files, with its right to read for the right to
/// enter.
Audience readers_of(const Entry& archive) {
  const auto as_directory = static_cast<std::uint16_t>((archive.mode & (S_IRGRP | S_IROTH)) >> 2U);
  return Audience{}.surely_past({as_directory, archive.group});
}

Member implied_directory() { return {.kind = Kind::directory, .is_implied = true}; }

}  // namespace

bool MemberRules::selects(const Entry& archive, const Member& member) const {
  if (member.path.empty() || !dataset_.selection.has_globs()) return true;
  return map_.reaches(dataset_.operands[archive.operand], member.path, member.kind == Kind::directory);
}

std::uint16_t MemberRules::mode_from_tar(const Member& member) const {
  if (member.is_implied) return ACCESSPERMS & ~settings_.umask;
  const std::uint16_t mode = without_set_id(member.mode, member.kind);
  return settings_.keeps_modes ? mode : static_cast<std::uint16_t>(mode & ~settings_.umask);
}

std::uint16_t MemberRules::after_chmod(std::uint16_t mode, Kind kind) const {
  return settings_.chmod ? settings_.chmod->apply(mode, kind) : mode;
}

Permissions MemberRules::permissions_of(const Entry& archive, const Member& member) const {
  Permissions permissions{mode_from_tar(member)};
  if (const Audience readers = readers_of(archive); !readers.includes(settings_.reach)) {
    permissions.group = readers.group;
    permissions = limited_to(readers, permissions);
  }
  permissions.mode = after_chmod(permissions.mode, member.kind);
  const bool is_as_typed = settings_.chmod && settings_.chmod->is_octal();
  if (is_as_typed || !permissions.depend_on_group()) permissions.group = any_group;
  return permissions;
}

Entry MemberRules::entry_of(const Entry& archive, const MemberList& members, std::uint32_t number) const {
  const std::uint32_t original = members.original_of(number);
  const Member& member = members[original];
  const Timestamp mtime = member.is_implied ? archive.mtime() : member.mtime;
  Entry entry{.size = member.size,
              .mtime_seconds = mtime.seconds,
              .mtime_nanoseconds = static_cast<std::uint32_t>(mtime.nanoseconds),
              .operand = archive.operand,
              .kind = member.kind,
              .sparse = member.is_sparse};
  if (member.kind == Kind::link) return entry;

  const Permissions permissions = permissions_of(archive, member);
  entry.mode = permissions.mode;
  entry.group = permissions.group;
  if (member.kind == Kind::file) entry.version = member.version();
  if (members.is_linked(original)) entry.link_group = digest_of(packed(original), archive.version.state) | 1U;
  return entry;
}

Entry MemberRules::implied_root(const Entry& archive, const std::optional<Status>& found) const {
  MemberList root;
  root.append(implied_directory());
  Entry entry = entry_of(archive, root, 0);
  if (found && found->kind == Kind::directory) {
    entry.mode = after_chmod(found->mode, Kind::directory);
    entry.group = any_group;
  }
  return entry;
}

void MemberRules::note_if_narrowed(const Entry& archive, const Member& member, Problems& narrowed) const {
  if (member.kind == Kind::link || member.is_hard_link) return;
  const std::uint16_t mode = permissions_of(archive, member).mode;
  const std::uint16_t wanted = after_chmod(mode_from_tar(member), member.kind);
  if (mode == wanted) return;
  narrowed.add(fmt::format("{} gets mode {:04o}, not {:04o}, because not everyone can read {}",
                           quote("." + member.path), mode, wanted, quote(archive.path())));
}

}  // namespace datastage
