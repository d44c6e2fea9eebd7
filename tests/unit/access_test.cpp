#include <doctest/doctest.h>

#include <array>

#include "datastage/rules/access.hpp"

namespace datastage {
namespace {

/// A user who owns nothing, and is in the groups whose bits are set in `groups`.
unsigned rights_of_user(unsigned groups, Permissions permissions) {
  const bool is_member = (groups >> permissions.group & 1U) != 0;
  return (is_member ? permissions.mode >> 3U : permissions.mode) & S_IRWXO;
}

bool is_among(unsigned groups, const Audience& audience) {
  if (audience.scope == Audience::Scope::group) return (groups >> audience.group & 1U) != 0;
  return audience.scope == Audience::Scope::everyone;
}

/// Calls `check` with every mode for group and others, in each of two groups, for a user in any set of three.
void for_all_permissions(const auto& check) {
  for (std::uint16_t mode = 0; mode < std::uint16_t{S_IXUSR}; ++mode) {
    for (const gid_t group : {0U, 1U}) {
      for (unsigned groups = 0; groups < 8; ++groups) check(Permissions{mode, group}, groups);
    }
  }
}

constexpr std::array audiences{Audience{}, Audience{Audience::Scope::nobody},
                               Audience{Audience::Scope::group, 0}, Audience{Audience::Scope::group, 2}};

TEST_CASE("permissions without a group are safe under any group") {
  for_all_permissions([](Permissions source, unsigned groups) {
    const unsigned in_copy = rights_of_user(groups, {source.without_group().mode, 2});
    REQUIRE((in_copy & ~rights_of_user(groups, source)) == 0);
  });
}

TEST_CASE("permissions that are limited to an audience give nobody more") {
  for_all_permissions([](Permissions source, unsigned groups) {
    for (const Audience& audience : audiences) {
      const unsigned allowed = is_among(groups, audience) ? rights_of_user(groups, source) : 0;
      REQUIRE((rights_of_user(groups, limited_to(audience, source)) & ~allowed) == 0);
    }
  });
}

TEST_CASE("those who can pass a directory lie between the sure and the possible ones") {
  for_all_permissions([](Permissions directory, unsigned groups) {
    for (const Audience& audience : audiences) {
      const bool passes = is_among(groups, audience) && (rights_of_user(groups, directory) & S_IXOTH) != 0;
      REQUIRE((passes || !is_among(groups, audience.surely_past(directory))));
      REQUIRE((!passes || is_among(groups, audience.possibly_past(directory))));
    }
  });
}

}  // namespace
}  // namespace datastage
