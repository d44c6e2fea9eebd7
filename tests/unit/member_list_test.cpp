#include <doctest/doctest.h>

#include <map>
#include <random>
#include <string>
#include <vector>

#include "datastage/archive/member_log.hpp"
#include "datastage/sys/path.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

std::string random_member_path(std::mt19937& random) {
  const std::vector<std::string> names{"a", "b", "c", "a", "b", "c", ".", "..", ""};
  std::string path = names[random() % names.size()];
  while (random() % 2 == 0) path += "/" + names[random() % names.size()];
  return path;
}

/// Members with few names, so that they replace, link to and lead through each other. Refused ones are left
/// out.
MemberList random_member_list(std::mt19937& random) {
  MemberList members;
  for (int count = 0; count < 30; ++count) {
    Member member{.path = random_member_path(random),
                  .link_text = random_member_path(random),
                  .kind = static_cast<Kind>(random() % 3),
                  .is_hard_link = random() % 5 == 0,
                  .digests = {random()}};
    try {
      members.add(member, random() % 8 == 0 ? 1 : 0);
    } catch (const Error& error) {
      CHECK(error.status() == Exit::source);
    }
  }
  return members;
}

TEST_CASE("whatever an archive holds, its members form a tree of real directories") {
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random{seed};
    const MemberList members = random_member_list(random);
    std::map<std::string, Kind, std::less<>> tree;
    for (std::uint32_t number = 0; number < members.size(); ++number) {
      if (!members.is_replaced(number))
        REQUIRE(tree.emplace(members[number].path, members[number].kind).second);
      const Member& original = members[members.original_of(number)];
      REQUIRE((!original.is_hard_link && original.kind == members[number].kind));
    }
    // A file may have been written before its member was replaced.
    for (std::uint32_t number = 0; number < members.size(); ++number) {
      for (std::string_view path = members[number].path; !path.empty(); path = parent_of(path)) {
        REQUIRE(is_proper_name(name_of(path)));
        if (!parent_of(path).empty()) REQUIRE(tree.at(std::string{parent_of(path)}) == Kind::directory);
      }
    }
  }
}

TEST_CASE("a log that is cut or damaged anywhere yields only whole frames") {
  std::mt19937 random{1};
  const MemberList members = random_member_list(random);
  const SourceVersion archive{1, 2, 3};
  const std::string start = to_log({}, archive) + log_frame(members, {0, 3}, 512, false);
  const std::string log = start + log_frame(members, {3, members.size()}, 0, true);

  const Contents whole = from_log(log, archive);
  CHECK(whole.is_complete);
  CHECK(log_frame(whole.members, {0, whole.members.size()}, 0, true) ==
        log_frame(members, {0, members.size()}, 0, true));
  CHECK(from_log(log, {9, 2, 3}).members.size() == 0);

  for (std::size_t at = 0; at < log.size(); ++at) {
    std::string damaged = log;
    damaged[at] = static_cast<char>(~damaged[at]);
    for (const std::string& spoilt : {damaged, log.substr(0, at)}) {
      const Contents contents = from_log(spoilt, archive);
      REQUIRE(!contents.is_complete);
      REQUIRE(contents.members.size() == (at < start.size() ? 0 : 3));
    }
  }
}

}  // namespace
}  // namespace datastage
