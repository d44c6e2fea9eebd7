#include <doctest/doctest.h>

#include "datastage/model/operand_table.hpp"
#include "datastage/rules/destination.hpp"
#include "datastage/rules/selection.hpp"

using namespace datastage;

namespace {

const Operand data_operand{.typed = "/shared/data/", .name = "/data", .kind = Kind::directory};

bool glob_excludes(const std::string& glob, std::string_view path, bool is_directory = false) {
  return Selection{{glob}}.excludes(data_operand, path, is_directory);
}

constexpr DestinationStatus sees_nothing{};
constexpr DestinationStatus sees_file{.exists = true};
constexpr DestinationStatus sees_directory{.exists = true, .is_directory = true};

/// "inside", "copy" or the refusal, for three nodes.
std::string verdict_on(const std::vector<DestinationStatus>& statuses, Form form = Form::guess,
                       const std::vector<Operand>& operands = {data_operand}) {
  try {
    const std::vector<std::string> hosts{"n1", "n2", "n3"};
    return goes_inside(form, "dest", operands.front(), operands.size(), statuses, hosts) ? "inside" : "copy";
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

TEST_CASE("a list covers whole subtrees, and names the directories that lead to them") {
  PathList paths;
  for (const char* path : {"/a/d/f", "/a/b", "/a-z/c", "/a/d/e", "/a/b/x/y", "/a/b", "/a/d/g/h"}) {
    paths.add(split_path(path));
  }
  Selection selection;
  CHECK(selection.covers("/anything"));
  selection.set_list(std::move(paths));
  CHECK(selection.covers("/a/b/below"));
  CHECK_FALSE(selection.covers("/a"));
  CHECK_FALSE(selection.covers("/a/bb"));
  CHECK(selection.leads_to_covered("/a/d"));
  CHECK_FALSE(selection.leads_to_covered("/a/c"));

  const auto names_in = [&](std::string_view directory) {
    std::string names;
    selection.for_each_listed_in(directory, [&](std::string_view name, bool is_listed) {
      names.append(name).append(is_listed ? " " : "/ ");
    });
    return names;
  };
  CHECK(names_in("") == "a-z/ a/ ");
  CHECK(names_in("/a") == "b d/ ");

  selection.drop_list();
  CHECK_THROWS_AS((void)selection.covers("/a"), ListNotHeld);
}

TEST_CASE("a rank without the rows of the operands tells the operand of an entry as the leader does") {
  OperandTable leaders;
  for (std::uint32_t index = 0; index < OperandTable::held_by_all; ++index) leaders.add(data_operand);
  leaders.add({.typed = "in/file", .name = "/file", .real = "/real/file"});
  leaders.add({.typed = "in/link", .name = "/link", .real = "/blobs/1"});
  leaders.add({.typed = "in/tree", .name = "/tree", .real = "/tree", .kind = Kind::directory});
  leaders.add({.typed = "in/latest", .name = "/latest", .real = "/real/v2", .kind = Kind::directory});
  leaders.add({.typed = "in/.", .real = "/real", .kind = Kind::directory});
  const OperandTable others = OperandTable::from_description(leaders.describe());

  for (std::uint32_t index = others.held(); index < leaders.size(); ++index) {
    const Operand operand = leaders[index];
    const std::string path = operand.staged + (operand.kind == Kind::directory ? "/inner" : "");
    const std::string detail = operand.kind == Kind::file && operand.is_renamed() ? operand.real : "";
    std::string bytes;
    Entry{.operand = index, .operand_parent = operand.parent}.append_to(bytes, path, detail);
    for_each_entry(bytes, [&](const Entry& entry) {
      const Operand told = others.of(entry);
      CHECK(told.typed + ' ' + told.staged + ' ' + told.real ==
            operand.typed + ' ' + operand.staged + ' ' + operand.real);
    });
  }
  CHECK(leaders[OperandTable::held_by_all + 1].real == "/blobs/1");
  CHECK_THROWS_AS((void)others.find_real("/tree"), ListNotHeld);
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
