#include <doctest/doctest.h>

#include "datastage/source/connect.hpp"
#include "datastage/sys/error.hpp"

namespace datastage {
namespace {

TEST_CASE("a daos:// operand is split into container and path") {
  const auto parts = [](const std::string& operand) {
    const Location location = locate(operand);
    return location.prefix + " " + location.path;
  };
  CHECK(parts("daos://tank/set.v1:a-b_c/train/") == "daos://tank/set.v1:a-b_c /train/");
  CHECK(parts("daos://tank/data/a b/%20?#/.") == "daos://tank/data /a b/%20?#/.");
  CHECK(parts("daos://tank/data") == "daos://tank/data /");
  CHECK(parts("daos://tank/data/") == "daos://tank/data /");
  CHECK(parts("DAOS://Tank/0A1B2C3D-0000-4000-8000-ABCDEFABCDEF/X") ==
        "daos://Tank/0a1b2c3d-0000-4000-8000-abcdefabcdef /X");
  CHECK(parts("/daos://tank/data") == " /daos://tank/data");
}

TEST_CASE("a malformed daos:// operand is a usage error") {
  const auto refusal = [](const std::string& operand) -> std::string {
    try {
      return locate(operand).prefix;
    } catch (const Error& error) {
      CHECK(error.status() == Exit::usage);
      return error.what();
    }
  };
  // The last two are what an unset $POOL or $CONTAINER leaves.
  for (const std::string uri :
       {"daos://", "daos://tank", "daos://tank/", "daos:///data/x", "daos://tank//x"}) {
    CHECK(refusal(uri) == "invalid source '" + uri + "': expected daos://POOL/CONTAINER[/PATH]");
  }
  CHECK(refusal("daos://tank/my\033data").starts_with("invalid source 'daos://tank/my\\"));
  const std::string longest = "daos://" + std::string(63, 'p') + "/" + std::string(63, 'c');
  CHECK(refusal(longest) == longest);
  CHECK(refusal(longest + "c").ends_with("give the UUIDs"));
}

}  // namespace
}  // namespace datastage
