#include "datastage/cli/arguments.hpp"

#include <doctest/doctest.h>

namespace datastage {
namespace {

Program wrapper_program() {
  return {.name = "wrap",
          .options = {{"mode", "m", "on|off", "", "off"}, {"file", "", "FILE", ""}, {"quiet", "q", "", ""}},
          .wraps_command = true};
}

TEST_CASE("looking up an option that the program does not declare fails an assertion") {
  const Arguments arguments{wrapper_program(), {"wrap"}};
  CHECK_FALSE(arguments.has("quiet"));
  CHECK_THROWS_AS((void)arguments.has("quite"), std::logic_error);
  CHECK_THROWS_AS((void)arguments.last_of({"quiet", "quite"}), std::logic_error);
}

TEST_CASE("a wrapped command starts at the first word that is neither an option nor a value") {
  const Arguments arguments{wrapper_program(),
                            {"wrap", "--file", "quiet", "-m", "on", "ls", "-q", "--", "--mode="}};
  CHECK(arguments.text("file") == "quiet");
  CHECK(arguments.choice("mode") == "on");
  CHECK_FALSE(arguments.has("quiet"));
  CHECK(arguments.operands() == std::vector<std::string>{"ls", "-q", "--", "--mode="});
}

TEST_CASE("an empty value is allowed only where it stands for something") {
  CHECK(Arguments(wrapper_program(), {"wrap", "--mode="}).choice("mode") == "off");
  CHECK(Arguments(wrapper_program(), {"wrap", "--mode", ""}).choice("mode") == "off");
  CHECK_THROWS_AS(Arguments(wrapper_program(), {"wrap", "--file="}), Error);
}

}  // namespace
}  // namespace datastage
