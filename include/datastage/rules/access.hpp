#pragma once

#include <cstdint>
#include <string_view>

#include "datastage/sys/status.hpp"

// Permissions that let nobody into a copy who could not get into its source. The rules are pure.

namespace datastage {

/// As a group: whichever the file system gives a new file. chown(2) reads it as "no change".
constexpr gid_t any_group = static_cast<gid_t>(-1);

/// The rights of everyone but the owner.
constexpr std::uint16_t others_rights = S_IRWXG | S_IRWXO;

struct Permissions {
  std::uint16_t mode = 0;
  gid_t group = any_group;
  bool operator==(const Permissions&) const = default;

  /// Whether the members of the group have other rights than everyone else.
  [[nodiscard]] bool depend_on_group() const { return (mode >> 3U & S_IRWXO) != (mode & S_IRWXO); }
  /// What is safe under any group: both classes get the rights that they have in common.
  [[nodiscard]] Permissions without_group() const;
};

/// Who, besides this user, can pass through some directories.
struct Audience {
  enum class Scope : std::uint8_t { nobody, group, everyone };

  Scope scope = Scope::everyone;
  gid_t group = any_group;  ///< If the scope is a group.
  bool operator==(const Audience&) const = default;

  [[nodiscard]] bool includes(const Audience& other) const {
    return scope == Scope::everyone || other.scope == Scope::nobody || *this == other;
  }
  /// Those of them who can surely pass a further directory.
  [[nodiscard]] Audience surely_past(Permissions directory) const;
  /// Those of them who might pass a further directory.
  [[nodiscard]] Audience possibly_past(Permissions directory) const;
};

/// The smallest audience that includes both.
[[nodiscard]] Audience either(const Audience& left, const Audience& right);

/// A copy belongs to whoever stages it, so it must not run with the rights of its owner or group.
[[nodiscard]] inline std::uint16_t without_set_id(std::uint16_t mode, Kind kind) {
  return mode & ~(kind == Kind::directory ? S_ISUID : S_ISUID | S_ISGID);
}

/// The widest mode that gives nobody more than `acl` does, which is a POSIX ACL as Linux encodes it.
[[nodiscard]] std::uint16_t mode_within_acl(std::uint16_t mode, std::string_view acl);

/// Takes all rights from those who are not in `audience`.
[[nodiscard]] Permissions limited_to(const Audience& audience, Permissions permissions);

/// The mode for a directory that exists already, and must not become more open than it is.
/// The root of a tree may be a place for other things too, and so keeps all that it can.
[[nodiscard]] std::uint16_t mode_without_widening(const Status& found, Permissions wanted, bool is_root);

}  // namespace datastage
