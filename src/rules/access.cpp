#include "datastage/rules/access.hpp"

#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>

#include "datastage/sys/pack.hpp"

namespace datastage {
namespace {

unsigned group_rights(unsigned mode) { return mode >> 3U & S_IRWXO; }

std::uint16_t with_rights(unsigned mode, unsigned of_group, unsigned of_others) {
  return static_cast<std::uint16_t>((mode & ~others_rights) | of_group << 3U | of_others);
}

}  // namespace

Permissions Permissions::without_group() const {
  const unsigned common = group_rights(mode) & mode;
  return {with_rights(mode, common, common)};
}

Audience Audience::surely_past(Permissions directory) const {
  if ((directory.mode & S_IXGRP) == 0) return {Scope::nobody};
  if ((directory.mode & S_IXOTH) != 0) return *this;
  const Audience members{Scope::group, directory.group};
  return includes(members) ? members : Audience{Scope::nobody};
}

Audience Audience::possibly_past(Permissions directory) const {
  if ((directory.mode & S_IXOTH) != 0 || scope == Scope::nobody) return *this;
  if ((directory.mode & S_IXGRP) == 0) return {Scope::nobody};
  return directory.group == any_group ? *this : Audience{Scope::group, directory.group};
}

Audience either(const Audience& left, const Audience& right) {
  if (left.includes(right)) return left;
  return right.includes(left) ? right : Audience{};
}

std::uint16_t mode_within_acl(std::uint16_t mode, std::string_view acl) {
  if (acl.empty()) return mode;
  const unsigned mask = group_rights(mode);  // With an ACL, the group's bits show its mask.
  unsigned of_group = mask;
  unsigned of_others = mode & S_IRWXO;
  for (Unpacker unpack{acl.substr(sizeof(posix_acl_xattr_header))}; !unpack.empty();) {
    posix_acl_xattr_entry rule{};
    unpack(rule);
    // In the copy, a user whom the ACL names falls into either class, and a named group among the others.
    const unsigned rights = rule.e_perm & mask;
    if (rule.e_tag == ACL_GROUP_OBJ || rule.e_tag == ACL_USER) of_group &= rights;
    if (rule.e_tag == ACL_GROUP || rule.e_tag == ACL_USER) of_others &= rights;
  }
  return with_rights(mode, of_group, of_others);
}

Permissions limited_to(const Audience& audience, Permissions permissions) {
  if (audience.scope == Audience::Scope::everyone) return permissions;
  if (audience.scope == Audience::Scope::nobody) {
    return {with_rights(permissions.mode, 0, 0), permissions.group};
  }
  if (permissions.group != audience.group) permissions = permissions.without_group();
  return {with_rights(permissions.mode, group_rights(permissions.mode), 0), audience.group};
}

std::uint16_t mode_without_widening(const Status& found, Permissions wanted, bool is_root) {
  if (wanted.group != any_group && wanted.group != found.group) wanted = wanted.without_group();
  const auto remaining = [&](unsigned has, unsigned allowed) {
    const bool reveals_more = (has & ~allowed & (S_IROTH | S_IXOTH)) != 0;
    return is_root && !reveals_more ? has : has & allowed;
  };
  const unsigned rest = is_root ? found.mode : wanted.mode | (found.mode & S_ISVTX);
  return with_rights(rest, remaining(group_rights(found.mode), group_rights(wanted.mode)),
                     remaining(found.mode & S_IRWXO, wanted.mode & S_IRWXO));
}

}  // namespace datastage
