#include <doctest/doctest.h>

#include "datastage/rules/destination.hpp"
#include "datastage/rules/selection.hpp"

using namespace datastage;
using namespace std::string_literals;

namespace {

const Operand data_operand{.typed = "/shared/data/", .name = "/data", .kind = Kind::directory};

bool glob_excludes(const std::string& glob, std::string_view path, bool is_directory = false) {
  return Selection{{glob}, std::nullopt}.excludes(data_operand, path, is_directory);
}

constexpr DestinationStatus sees_nothing{};
constexpr DestinationStatus sees_file{.exists = true};
constexpr DestinationStatus sees_directory{.exists = true, .is_directory = true};

/// "inside", "copy" or the refusal, for three nodes.
std::string verdict_on(const std::vector<DestinationStatus>& statuses, Form form = Form::guess,
                       const std::vector<Operand>& operands = {data_operand}) {
  try {
    const std::vector<std::string> hosts{"n1", "n2", "n3"};
    return goes_inside(form, "dest", operands, statuses, hosts) ? "inside" : "copy";
  } catch (const Error& error) {
    CHECK(error.status() == Exit::usage);
    return error.what();
  }
}

}  // namespace

TEST_CASE("a glob matches the end of a path in whole names") {
  CHECK(glob_excludes("*.tmp", "/a/b/c.tmp"));
  CHECK(glob_excludes("*", "/.hidden"));
  CHECK(glob_excludes("b/[a-c].???", "/a/b/c.tmp"));
  CHECK(glob_excludes("data/a", "/a"));
  CHECK(glob_excludes("\\*", "/*"));
  CHECK_FALSE(glob_excludes("\\*", "/a"));
  CHECK_FALSE(glob_excludes("tmp", "/c.tmp"));
  CHECK_FALSE(glob_excludes("a/*.tmp", "/a/b/c.tmp"));
  CHECK_FALSE(glob_excludes("shared/data/a", "/a"));
}

TEST_CASE("slashes anchor a glob or confine it to directories") {
  for (const char* glob : {"/a", "./a", "/data/a", "/shared/data/a"}) {
    CAPTURE(glob);
    CHECK(glob_excludes(glob, "/a"));
    CHECK_FALSE(glob_excludes(glob, "/b/a"));
  }
  CHECK(glob_excludes("a/", "/b/a", true));
  CHECK_FALSE(glob_excludes("a/", "/b/a", false));
  CHECK_FALSE(glob_excludes("/", "/a", true));
}

TEST_CASE("two stars stand for any number of directories") {
  for (const char* path : {"/a/x.o", "/a/b/x.o", "/a/b/c/x.o"}) CHECK(glob_excludes("a/**/x*.o", path));
  CHECK_FALSE(glob_excludes("a/**/x*.o", "/a/x/y.o"));
  CHECK(glob_excludes("**/x", "/x"));
  CHECK(glob_excludes("a/**", "/a/b"));
  CHECK_FALSE(glob_excludes("a/**", "/a", true));
}

TEST_CASE("a list is cleaned unless NUL ends its names") {
  using Names = std::vector<std::string_view>;
  CHECK((listed_names("\xEF\xBB\xBF"
                      "a b\r\n\r\n\t c \rd") == Names{"a b", "c", "d"}));
  CHECK((listed_names(" a\n\0b\0"s) == Names{" a\n", "b"}));
}

TEST_CASE("a list chooses whole subtrees and the way to them") {
  const Selection selection{{}, "/a/b\0/a-z/c\0/a/d/e\0/a/d/f\0"s};
  CHECK(selection.covers("/a/b/below"));
  CHECK_FALSE(selection.covers("/a"));
  CHECK_FALSE(selection.covers("/a/bb"));
  CHECK(selection.leads_to_choice("/a/d"));
  CHECK_FALSE(selection.leads_to_choice("/a/c"));
  CHECK((selection.listed_in("") == std::vector<std::string_view>{"a", "a-z"}));
  CHECK((selection.listed_in("/a") == std::vector<std::string_view>{"b", "d"}));
  CHECK(Selection{{}, "/a\0/\0"s}.covers("/anything"));
}

TEST_CASE("nodes that agree about DEST get cp's answer") {
  CHECK(verdict_on({sees_nothing, sees_nothing, sees_nothing}) == "copy");
  CHECK(verdict_on({sees_directory, sees_directory, sees_directory}) == "inside");
  CHECK(verdict_on({sees_directory, sees_directory, sees_directory}, Form::exact) == "copy");
  CHECK(verdict_on({sees_nothing, sees_nothing, sees_nothing}, Form::directory) == "inside");
}

TEST_CASE("nodes that disagree about DEST need a record or an option") {
  CHECK(verdict_on({sees_directory, sees_nothing, sees_nothing})
            .starts_with("'dest' is a directory on n1 but not on n[2-3]"));
  DestinationStatus recorded = sees_directory;
  recorded.recorded_as_copy = true;
  CHECK(verdict_on({sees_nothing, recorded, sees_directory}) == "copy");
  recorded = sees_directory;
  recorded.recorded_as_directory = true;
  CHECK(verdict_on({sees_nothing, recorded, sees_nothing}) == "inside");
  CHECK(verdict_on({sees_nothing, sees_directory, sees_nothing}, Form::guess, {data_operand, data_operand}) ==
        "inside");
  CHECK(verdict_on({sees_file, sees_directory, sees_file}, Form::directory) ==
        "target 'dest' is not a directory on n[1,3]");
}
