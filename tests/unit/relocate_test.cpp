#include <doctest/doctest.h>
#include <elf.h>

#include <random>

#include "datastage/relocate/compiled.hpp"
#include "datastage/relocate/conda_lists.hpp"
#include "datastage/relocate/plan.hpp"
#include "datastage/sys/pack.hpp"

using namespace datastage;
using namespace std::string_literals;

namespace {

std::string after_edits(const std::string& text, const Edits& edits) {
  return edited(content_of(text), edits).read_all();
}

std::string substituted(const std::string& text, const Substitution& substitution,
                        const char* name = "file") {
  return after_edits(text, substitute(content_of(text), name, substitution).edits);
}

std::string random_letters(std::mt19937& random, std::size_t count) {
  std::string text;
  while (text.size() < count) text += static_cast<char>('a' + random() % 26);
  return text;
}

std::string mutated(std::mt19937& random, std::string text) {
  for (auto left = 1 + random() % 3; left > 0; --left)
    text[random() % text.size()] = static_cast<char>(random());
  return random() % 4 == 0 ? text.substr(0, random() % text.size()) : text;
}

}  // namespace

TEST_CASE("any range of edited content can be read, and the edits undone") {
  std::mt19937 random{1};
  for (int round = 0; round < 300; ++round) {
    std::string before;
    std::string after;
    Edits edits;
    for (auto left = random() % 5; left > 0; --left) {
      const Edit& edit = edits.emplace_back(Edit{before.size(), random_letters(random, 1 + random() % 6),
                                                 random_letters(random, 1 + random() % 6)});
      const std::string unchanged = random_letters(random, random() % 4);
      before += edit.before + unchanged;
      after += edit.after + unchanged;
    }
    const std::size_t offset = random() % (after.size() + 1);
    const std::size_t count = random() % 20;
    CHECK(edited(content_of(before), edits).read(offset, count) == after.substr(offset, count));
    CHECK(after_edits(after, inverse_of(edits)) == before);
  }
  CHECK(after_edits("one two", {{4, "six", "ten"}}) == "one ");
}

TEST_CASE("a prefix is replaced only where it is a path of its own") {
  const std::vector<PrefixChange> changes{{"/env", "/new"}, {"/env/inner", "/other"}};
  CHECK(with_new_prefixes("/env:/env/lib -L/env file:///env ${X:-/env} /env/inner/x", changes) ==
        "/new:/new/lib -L/new file:///new ${X:-/new} /other/x");
  const std::string others = "/env2 /env.old /usr/bin/env my/env";
  CHECK(with_new_prefixes(others, changes) == others);
  CHECK(with_new_prefixes("./env/inner $A/env/inner", changes) == "./other $A/env/inner");
  CHECK(with_new_prefixes("x/env2", {{"/env", "/new", true}}) == "x/new2");
}

TEST_CASE("a prefix is found wherever the file is cut for reading") {
  for (std::size_t start = 4080; start < 4100; ++start) {
    const std::string lines = std::string(start - 9, ' ') + "\n" + std::string(8, ' ');
    CHECK(substituted(lines + "/env/x\n/env", {{{"/env", "/a"}}}) == lines + "/a/x\n/a");
    const std::string zeros(start, '\0');
    CHECK(substituted(zeros + "/env/x\0\0\0!"s, {{{"/env", "/envie"}}, Format::binary, 6}) ==
          zeros + "/envie/x\0!"s);
  }
}

TEST_CASE("a string in a binary file grows only into its padding") {
  const std::string padding(29, '\0');
  const auto into = [](const std::string& prefix) {
    return Substitution{{{"/env", prefix}}, Format::text_or_binary};
  };
  const std::string fitting = "/" + std::string(31, 'x');
  CHECK(substituted("/env" + padding + "!", into(fitting)) == fitting + "\0!"s);
  const Substitution too_long = into(fitting + "x");
  CHECK(substitute(content_of("/env" + padding + "!"), "", too_long).too_long == too_long.changes.data());
  CHECK(substitute(content_of("/env" + padding + padding), "", {too_long.changes, Format::binary, 32})
            .too_long);
  CHECK(substituted("/env:/env/a" + padding, into("/e")) == "/e:/e/a\0\0\0\0"s + padding);
  CHECK(substituted("/env/unpadded\0!"s, into("/e")) == "/env/unpadded\0!"s);
  CHECK(substituted("/env" + padding, {{{"/env", "/e"}}, Format::text_or_other}) == "/env" + padding);
}

TEST_CASE("an RPATH keeps its length, and a damaged ELF file its size") {
  const Elf64_Ehdr header{
      .e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64}, .e_phoff = 64, .e_phentsize = 56, .e_phnum = 2};
  const std::string tables = packed(header, Elf64_Phdr{.p_type = PT_LOAD, .p_vaddr = 1000, .p_filesz = 300},
                                    Elf64_Phdr{.p_type = PT_DYNAMIC, .p_offset = 176, .p_filesz = 32},
                                    Elf64_Dyn{DT_STRTAB, {1208}}, Elf64_Dyn{DT_RUNPATH, {1}});
  const std::string elf = tables + "\0/x:/shared/env/lib\0/shared/env\0"s;
  const Substitution shorter{{{"/shared/env", "/new"}}};
  const Substitution longer{{{"/shared/env", "/local/new/env"}}};
  CHECK(substituted(elf, shorter) == tables + "\0/x:/new////////lib\0/shared/env\0"s);
  CHECK(substituted(elf, longer, "/local/new/env/bin/a") == tables + "\0/x:$ORIGIN/..//lib\0/shared/env\0"s);
  CHECK(substitute(content_of(elf), "/local/new/env/lib/deep/a.so", longer).too_long);

  std::mt19937 random{4};
  for (int round = 0; round < 3000; ++round) {
    const std::string damaged = mutated(random, elf);
    CHECK(substituted(damaged, shorter).size() == damaged.size());
  }
}

TEST_CASE("scripts can run from a prefix with a space") {
  const Substitution spaced{{{"/env", "/a b"}}};
  CHECK(substituted("#!/env/bin/python -E\nx = '/env'\n", spaced) ==
        "#!/bin/sh\n'''exec' \"/a b/bin/python\" -E \"$0\" \"$@\"\n' '''\nx = '/a b'\n");
  CHECK(substituted("#! /env/bin/perl -w\n", spaced) == "#!/usr/bin/env perl -w\n");
  CHECK(substituted("#!/bin/sh\n'''exec' /env/bin/python", spaced) ==
        "#!/bin/sh\n'''exec' \"/a b\"/bin/python");
  CHECK(substituted("A=/env B='/env' C=\"it's /env\"", spaced, "activate") ==
        "A=\"/a b\" B='/a b' C=\"it's /a b\"");
}

TEST_CASE("conda-unpack's list is read as Python wrote it, or not at all") {
  const std::string script = R"(
_prefix_records = [
('bin/a', '/p', 'text'),
("it's \\ \n \xa0\u200b\U000e0001\udcff é", '/p', 'binary')
]
)";
  const auto files = parse_conda_unpack(script).value_or(std::vector<ListedFile>{});
  REQUIRE(files.size() == 2);
  CHECK(files[1].path == "it's \\ \n \xc2\xa0\xe2\x80\x8b\xf3\xa0\x80\x81\xff é");
  CHECK(
      (files[0].placeholder == "/p" && files[0].format == Format::text && files[1].format == Format::binary));
  for (std::size_t size = 0; size <= script.rfind(']'); ++size)
    CHECK_FALSE(parse_conda_unpack(script.substr(0, size)));
  std::mt19937 random{2};
  for (int round = 0; round < 3000; ++round) CHECK_NOTHROW((void)parse_conda_unpack(mutated(random, script)));
}

TEST_CASE("a package's record of any shape is read without an exception") {
  for (const char* json : {R"({"paths_data": 1})", R"({"paths_data": {"paths": [1, null, {"_path": 2}]}})",
                           R"({"paths_data": []})", R"({"files": [1, "a.pyc"]})", "{}"}) {
    CHECK(parse_conda_meta(json).value_or(std::vector<ListedFile>(1)).empty());
  }
  CHECK(parse_conda_meta(R"({"files": ["bin/a"]})").value_or(std::vector<ListedFile>(1)).at(0).path ==
        "bin/a");
  CHECK_FALSE(parse_conda_meta("[]"));
}

TEST_CASE("a compiled file is kept valid if it was, and never becomes valid otherwise") {
  const std::string header = "\xcb\r\r\n\0\0\0\0\7\0\0\0"s;
  const std::string objects = ")\2\xfa\6/env/xN";
  const std::vector<PrefixChange> changes{{"/env", "/é"}};
  const ChangedModule module{7, std::string(20, '#'), std::string(19, '#')};
  const auto relocated = [&](const std::string& compiled) {
    return after_edits(compiled, relocate_compiled(compiled, module, changes));
  };
  const std::string valid = header + "\24\0\0\0"s + objects;
  CHECK(relocated(valid) == header + "\23\0\0\0)\2\xf5\5\0\0\0/é/xN"s);
  const std::string stale = header + "\25\0\0\0"s + objects;
  CHECK(relocated(stale) == stale);
  CHECK(relocated(header + "\23\0\0\0"s + objects).starts_with("\0\0"s));
  CHECK(relocated(valid + "?").starts_with("\0\0"s));

  std::mt19937 random{3};
  for (int round = 0; round < 3000; ++round) {
    const std::string damaged = mutated(random, valid);
    const Edits edits = relocate_compiled(damaged, module, changes);
    CHECK(after_edits(after_edits(damaged, edits), inverse_of(edits)) == damaged);
  }
}

TEST_CASE("a project that is staged too is found under the path by which it was installed") {
  const auto has = [](std::string_view path) { return path == "/tool/src"; };
  const RelocationPlan plan{
      {"/local", {{"/lustre/me/venv", "/venv"}, {"/lustre/me/tool", "/tool"}}, has},
      {{Environment::Type::venv, "/venv", "/venv", {"/lustre/me/venv"}}},
      {{Clue::Type::activation, "/venv/bin/activate", "/home/me/venv"},
       {Clue::Type::import_path, "/venv/lib/site-packages/a.pth", "/home/me/tool/src"},
       {Clue::Type::import_path, "/venv/lib/site-packages/a.pth", "/home/me/tool/gone"}}};
  const auto path_file = plan.for_file("/venv/lib/site-packages/a.pth");
  CHECK(substituted("/home/me/tool/src\n", path_file.value_or(Substitution{})) == "/local/tool/src\n");
  REQUIRE(plan.warnings().size() == 1);
  CHECK(plan.warnings()[0].text == "imports from '/home/me/tool/gone', which is not staged with it");
}

TEST_CASE("a venv finds its base where an archive holds both as they lay") {
  const auto has = [](std::string_view path) { return path == "/pythons/3.12/bin"; };
  const RelocationPlan plan{{"/local", {}, has},
                            {{Environment::Type::venv, "/venv"}},
                            {{Clue::Type::activation, "/venv/bin/activate", "/home/me/venv"},
                             {Clue::Type::home, "/venv/pyvenv.cfg", "/home/me/pythons/3.12/bin"}}};
  CHECK(plan.warnings().empty());
  CHECK(plan.for_link("/venv/bin/python", "/home/me/pythons/3.12/bin/python3") ==
        "/local/pythons/3.12/bin/python3");
  const auto settings = plan.for_file("/pythons/3.12/lib/python3.12/_sysconfigdata.py");
  CHECK(substituted("'/home/me/pythons/3.12'", settings.value_or(Substitution{})) == "'/local/pythons/3.12'");
  CHECK_FALSE(plan.for_file("/venv/lib/python3.12/site-packages/data/list.txt"));
}
